import * as schemas from "../../client/wire/company.js";
import { workspaceOperations } from "./files.js";
import { type Area, once, operation } from "./operation.js";

const PRODUCT = "/company/products/{product_id}";
const TASK = "/company/tasks/{task_id}";
const ROUTINE = "/company/routines/{routine_id}";

export const company: Area = {
  name: "Company",
  description: "Products, their tasks and their routines. These answer 404 unless the configuration has `company`.",
  operations: [
    operation("GET /company/products", "listProducts", ["Product"], { query: schemas.paging }),
    operation("POST /company/products", "createProduct", "Product", { body: schemas.newProduct, headers: once }),
    operation(`GET ${PRODUCT}`, "getProduct", "Product"),
    operation(`PATCH ${PRODUCT}`, "updateProduct", "Product", { body: schemas.productChanges }),
    operation(`DELETE ${PRODUCT}`, "deleteProduct", null),
    operation("GET /company/tasks", "listTasks", ["Task"], { query: schemas.taskListing }),
    operation("POST /company/tasks", "createTask", "Task", { body: schemas.newTask, headers: once }),
    operation(`GET ${TASK}`, "getTask", "Task"),
    operation(`PATCH ${TASK}`, "updateTask", "Task", { body: schemas.taskChanges }),
    operation(`DELETE ${TASK}`, "deleteTask", null),
    operation(`POST ${TASK}/accept`, "acceptTask", "Task"),
    operation(`POST ${TASK}/revise`, "reviseTask", "Task", { body: schemas.revision }),
    ...workspaceOperations(TASK, "Task"),
    operation("GET /company/routines", "listRoutines", ["Routine"], { query: schemas.routineListing }),
    operation("POST /company/routines", "createRoutine", "Routine", { body: schemas.newRoutine, headers: once }),
    operation(`GET ${ROUTINE}`, "getRoutine", "Routine"),
    operation(`PATCH ${ROUTINE}`, "updateRoutine", "Routine", { body: schemas.routineChanges }),
    operation(`DELETE ${ROUTINE}`, "deleteRoutine", null),
    operation(`POST ${ROUTINE}/trigger`, "triggerRoutine", "Run", { headers: once }),
    operation(`POST ${ROUTINE}/pause`, "pauseRoutine", "Routine"),
    operation(`POST ${ROUTINE}/resume`, "resumeRoutine", "Routine"),
    operation(`GET ${ROUTINE}/runs`, "listRoutineRuns", ["Run"], { query: schemas.paging }),
  ],
};
