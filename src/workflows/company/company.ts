import type { Principal } from "../../platform/principal.js";
import type { Actor } from "./actor.js";
import type { Products } from "./products.js";
import type { Routines } from "./routines.js";
import type { TaskWork } from "./task-work.js";
import type { Tasks } from "./tasks.js";

/** Standing work: what the routes, the configuration and the managers act on. */
export interface Company {
  products: Products;
  tasks: Tasks;
  work: TaskWork;
  routines: Routines;
  actorFor(principal: Principal): Actor;
}
