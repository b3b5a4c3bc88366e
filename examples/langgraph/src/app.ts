import { Hono } from "hono";
import { limit } from "./refunds.js";

export const app = new Hono().get("/limit", (c) => c.json({ limit }));
