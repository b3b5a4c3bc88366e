// The parts that many answers are made of.
import { z } from "zod";

export const text = z.string();
export const time = text.meta({ format: "date-time" });
export const count = z.int().min(0);

export const Failure = z.object({ error: text.describe("A stable name."), message: text });
