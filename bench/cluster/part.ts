import type { Cluster } from "../../test/cluster/cluster.js";
import type { Figure } from "./figures.js";

/** A cluster with no replicas yet, on a new database that is also its store. It is closed after the part. */
export type NewCluster = (config: object, model?: { url: string }) => Promise<Cluster>;

export type Part = (newCluster: NewCluster) => Promise<Figure[]>;
