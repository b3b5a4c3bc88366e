import { randomUUID } from "node:crypto";
import { Hono } from "hono";
import {
  newProduct,
  newRoutine,
  newTask,
  paging,
  productChanges,
  revision,
  routineChanges,
  routineListing,
  taskChanges,
  taskListing,
} from "../../client/wire/company.js";
import { TidemarkError } from "../../platform/errors.js";
import { type Actor, withReceipt } from "../../workflows/company/actor.js";
import type { Company } from "../../workflows/company/company.js";
import type { Product } from "../../workflows/company/products.js";
import type { Task } from "../../workflows/company/task-rows.js";
import { patchOf } from "../../workflows/company/task-work.js";
import type { Call, Environment, Services } from "../context.js";
import { createOnce } from "../idempotency.js";
import { readBody, readQuery } from "../requests.js";
import { runToWire } from "../wire/run-wire.js";
import { workspaceRoutes } from "./workspaces.js";

type ActorOf = (c: Call) => Actor;

function productRoutes({ products, tasks }: Company, actor: ActorOf, services: Services): Hono<Environment> {
  async function toWire(c: Call, found: Product[]): Promise<object[]> {
    const counts = await tasks.counts(
      actor(c),
      found.map((product) => product.product_id),
    );
    return found.map((product) => ({ id: product.product_id, ...product, task_counts: counts(product.product_id) }));
  }
  const answer = async (c: Call, product: Product): Promise<Response> => c.json((await toWire(c, [product]))[0]);

  return new Hono<Environment>()
    .get("/", async (c) => c.json(await toWire(c, await products.list(actor(c), readQuery(c, paging)))))
    .post("/", async (c) => {
      const body = await readBody(c, newProduct);
      const { id, product_id, ...fields } = body;
      if (!(id ?? product_id ?? fields.name)) {
        throw new TidemarkError("InvalidRequest", "invalid", "A product needs an id or a name.");
      }
      const productId = id ?? product_id ?? randomUUID();
      const product = await createOnce(c, services, body, {
        make: (receipt) => products.create(withReceipt(actor(c), receipt, "product_id"), productId, fields),
        find: (madeId) => products.get(actor(c), madeId),
      });
      return answer(c, product);
    })
    .get("/:id", async (c) => answer(c, await products.get(actor(c), c.req.param("id"))))
    .patch("/:id", async (c) => {
      const changes = await readBody(c, productChanges, ["executor"]);
      return answer(c, await products.update(actor(c), c.req.param("id"), changes));
    })
    .delete("/:id", (c) => products.delete(actor(c), c.req.param("id")).then(() => c.body(null, 204)));
}

function taskToWire(task: Task): object {
  return { ...task, patch_url: task.checkpoint_id && `/company/tasks/${task.task_id}/patch` };
}

function taskRoutes({ tasks, work }: Company, actor: ActorOf, services: Services): Hono<Environment> {
  const answer = (c: Call, task: Task): Response => c.json(taskToWire(task));
  return new Hono<Environment>()
    .get("/", async (c) => {
      const query = readQuery(c, taskListing);
      return c.json((await tasks.list(actor(c), query)).map(taskToWire));
    })
    .post("/", async (c) => {
      const body = await readBody(c, newTask);
      const task = await createOnce(c, services, body, {
        make: (receipt) => tasks.create(withReceipt(actor(c), receipt, "task_id"), body),
        find: (taskId) => tasks.get(actor(c), taskId),
      });
      return answer(c, task);
    })
    .get("/:id", async (c) => answer(c, await tasks.get(actor(c), c.req.param("id"))))
    .patch("/:id", async (c) => {
      return answer(c, await tasks.update(actor(c), c.req.param("id"), await readBody(c, taskChanges)));
    })
    .delete("/:id", (c) => tasks.delete(actor(c), c.req.param("id")).then(() => c.body(null, 204)))
    .post("/:id/accept", async (c) => answer(c, await work.accept(actor(c), c.req.param("id"))))
    .post("/:id/revise", async (c) => {
      const body = await readBody(c, revision);
      return answer(c, await work.revise(actor(c), c.req.param("id"), body.feedback));
    })
    .route(
      "/:id",
      workspaceRoutes(services, async (c) => patchOf(await tasks.get(actor(c), c.req.param("id") ?? ""))),
    );
}

function routineRoutes({ routines }: Company, actor: ActorOf, services: Services): Hono<Environment> {
  return new Hono<Environment>()
    .get("/", async (c) => {
      const query = readQuery(c, routineListing);
      return c.json(await routines.list(actor(c), query));
    })
    .post("/", async (c) => {
      const body = await readBody(c, newRoutine);
      const routine = await createOnce(c, services, body, {
        make: (receipt) => routines.create(withReceipt(actor(c), receipt, "routine_id"), body),
        find: (routineId) => routines.get(actor(c), routineId),
      });
      return c.json(routine);
    })
    .get("/:id", async (c) => c.json(await routines.get(actor(c), c.req.param("id"))))
    .patch("/:id", async (c) => {
      const changes = await readBody(c, routineChanges, ["cron", "timezone"]);
      return c.json(await routines.update(actor(c), c.req.param("id"), changes));
    })
    .delete("/:id", (c) => routines.delete(actor(c), c.req.param("id")).then(() => c.body(null, 204)))
    .post("/:id/trigger", async (c) => {
      const run = await createOnce(c, services, null, {
        make: (receipt) => routines.trigger(withReceipt(actor(c), receipt, "run_id"), c.req.param("id")),
        find: (runId) => services.runs.find(c.var.principal, runId),
      });
      return c.json(runToWire(run, c.var.principal));
    })
    .post("/:id/pause", async (c) => c.json(await routines.update(actor(c), c.req.param("id"), { paused: true })))
    .post("/:id/resume", async (c) => c.json(await routines.update(actor(c), c.req.param("id"), { paused: false })))
    .get("/:id/runs", async (c) => {
      const runs = await routines.runs(actor(c), c.req.param("id"), readQuery(c, paging));
      return c.json(runs.map((run) => runToWire(run, c.var.principal)));
    });
}

export function companyRoutes(services: Services): Hono<Environment> {
  const { company } = services;
  if (!company) {
    return new Hono<Environment>().all("/:resource{products|tasks|routines}/*", () => {
      throw new TidemarkError("CompanyOff", "not-found", 'Company is off. Add "company": {} to the configuration.');
    });
  }
  const actor: ActorOf = (c) => company.actorFor(c.var.principal);
  return new Hono<Environment>()
    .route("/products", productRoutes(company, actor, services))
    .route("/tasks", taskRoutes(company, actor, services))
    .route("/routines", routineRoutes(company, actor, services));
}
