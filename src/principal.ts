/** Who is making a call. It sees only its owner's resources. */
export interface Principal {
  owner: string;
}

/** The one principal of a server that has no user accounts. */
export const LOCAL_USER: Principal = { owner: "local" };
