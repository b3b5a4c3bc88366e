/** One line of what `tidemark doctor` reports. */
export interface Finding {
  subject: string;
  /** A `problem` keeps the server from starting, and a `warning` does not. */
  status: "ok" | "warning" | "problem";
  detail: string;
}
