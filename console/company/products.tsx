import { CommentDiscussionIcon, PlusIcon, ProjectIcon } from "@primer/octicons-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { ApiError, api } from "../api/http";
import { agentName, MANAGERS, POLL_MS, useApi, useAssistants } from "../api/queries";
import type { Product } from "../api/types";
import { Code } from "../code/highlight";
import { usePageTitle, withQuery } from "../shell/location";
import { FormDialog } from "../ui/dialog";
import { Empty, Loaded } from "../ui/states";
import { TASK_LOOKS, TASK_STATUSES } from "./statuses";

export function ManagerLinks(): ReactNode {
  return Object.entries(MANAGERS).map(([agent, name]) => (
    <Link key={agent} className="button" href={withQuery("/threads/new", { agent })}>
      <CommentDiscussionIcon /> Chat with the {name}
    </Link>
  ));
}

interface ExecutorProps {
  label: string;
  managers: boolean;
  /** It stays a choice even when no such assistant is listed. */
  current?: string;
}

export function ExecutorField({ label, managers, current }: ExecutorProps): ReactNode {
  const assistants = useAssistants().data ?? [];
  const choices = new Map(current ? [[current, current]] : []);
  for (const { assistant_id, graph_id, name } of assistants) {
    if (managers || !(graph_id in MANAGERS)) choices.set(name === graph_id ? name : assistant_id, name);
  }
  return (
    <label>
      {label}
      <select name="executor" required>
        {[...choices].map(([value, name]) => (
          <option key={value} value={value}>
            {agentName(name)}
          </option>
        ))}
      </select>
    </label>
  );
}

function Tile({ product }: { product: Product }): ReactNode {
  const counted = TASK_STATUSES.filter((status) => product.task_counts[status]);
  return (
    <li className="box padded stack tight">
      <h2>
        <Link href={`/products/${product.product_id}`}>{product.name}</Link>
      </h2>
      <p className="muted clamped">{product.purpose}</p>
      <p className="row">
        {counted.length === 0 && <span className="label">No tasks</span>}
        {counted.map((status) => (
          <span key={status} className={`label ${TASK_LOOKS[status].tone}`}>
            {product.task_counts[status]} {TASK_LOOKS[status].label.toLowerCase()}
          </span>
        ))}
      </p>
    </li>
  );
}

export function Products(): ReactNode {
  const products = useApi<Product[]>("/company/products", { page: { limit: 1000 }, everyMs: POLL_MS });
  const [adding, setAdding] = useState(false);
  const off = products.error instanceof ApiError && products.error.status === 404;
  usePageTitle("Products");
  return (
    <div className="stack">
      <div className="row">
        <h1 className="grow own-line">Products</h1>
        {products.data && (
          <>
            <ManagerLinks />
            <button type="button" className="primary" onClick={() => setAdding(true)}>
              <PlusIcon /> New product
            </button>
          </>
        )}
      </div>
      {off ? (
        <div className="box">
          <Empty icon={ProjectIcon} title="Company is off">
            <p>Products, tasks, routines and the two managers need this in the server's configuration:</p>
            <Code text={'"company": true'} name="json" />
          </Empty>
        </div>
      ) : (
        <Loaded query={products}>
          {(all) =>
            all.length === 0 ? (
              <div className="box">
                <Empty icon={ProjectIcon} title="No products yet">
                  <p>A product has a purpose, a board of tasks, and routines that run on a schedule.</p>
                </Empty>
              </div>
            ) : (
              <ul className="tiles three">
                {all.map((product) => (
                  <Tile key={product.product_id} product={product} />
                ))}
              </ul>
            )
          }
        </Loaded>
      )}
      {adding && (
        <FormDialog
          title="New product"
          submit="Create product"
          act={(body) => api("/company/products", { body })}
          onClose={() => setAdding(false)}
        >
          <label>
            Id <input name="id" required placeholder="shop" />
            <span className="hint">Letters, digits, dots, dashes and underscores. It cannot be changed.</span>
          </label>
          <label>
            Name <input name="name" required maxLength={200} />
          </label>
          <label>
            Purpose <textarea name="purpose" />
          </label>
          <ExecutorField label="The coding agent that works on its tasks" managers={false} />
        </FormDialog>
      )}
    </div>
  );
}
