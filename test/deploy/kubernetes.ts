// Gives the manifests to a real API server. It has no nodes, so no pod runs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/commands.mjs";
import { commandPath } from "../../scripts/programs.mjs";
import { cleanEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/folders.js";
import { freePort, startService } from "../support/service.js";
import { until } from "../support/until.js";

async function startApiServer() {
  const cwd = temporaryFolder();
  const common = { home: { cwd }, stopSignal: "SIGKILL", crashSignal: "SIGKILL" } as const;
  const local = (port: number) => `http://127.0.0.1:${port}`;
  const peer = local(await freePort());
  const etcd = await startService({
    ...common,
    command: commandPath("kubernetes", "etcd"),
    args: (port) => [
      `--listen-client-urls=${local(port)}`,
      `--advertise-client-urls=${local(port)}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
    ],
    ready: /ready to serve client requests/,
  });

  const token = randomUUID();
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  writeFileSync(join(cwd, "key"), privateKey.export({ type: "pkcs1", format: "pem" }));
  writeFileSync(join(cwd, "tokens"), `${token},admin,1,system:masters\n`);
  const api = await startService({
    ...common,
    command: commandPath("kubernetes", "kube-apiserver"),
    args: (port) => [
      `--etcd-servers=${local(etcd.port)}`,
      "--cert-dir=.",
      "--token-auth-file=tokens",
      `--secure-port=${port}`,
      "--bind-address=127.0.0.1",
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
      "--service-account-key-file=key",
      "--service-account-signing-key-file=key",
      "--service-account-issuer=https://127.0.0.1",
      "--service-cluster-ip-range=10.0.0.0/24",
    ],
    ready: /Serving securely/,
  });

  const flags = [`--server=https://127.0.0.1:${api.port}`, `--token=${token}`];
  flags.push(`--certificate-authority=${join(cwd, "apiserver.crt")}`);
  const env = cleanEnvironment({ KUBECONFIG: undefined });
  const kubectl = (args: string[], input?: string) =>
    execFileSync(commandPath("kubernetes", "kubectl"), [...flags, ...args], {
      env,
      input,
      encoding: "utf8",
      stdio: "pipe",
    });
  return { kubectl, stop: () => Promise.all([api.stop(), etcd.stop()]) };
}

export async function checkKubernetes(): Promise<void> {
  const { kubectl, stop } = await startApiServer();
  try {
    await until(() => {
      try {
        return kubectl(["get", "--raw", "/readyz"]);
      } catch {
        return false;
      }
    });
    console.log(kubectl(["apply", "--validate=strict", "--warnings-as-errors", "-k", join(ROOT, "deploy")]).trim());

    // Admission judges pods and not deployments, and the controllers that would make these two are not running.
    const inNamespace = (args: string[], input?: string) => kubectl(["--namespace=tidemark", ...args], input);
    const { spec } = JSON.parse(inNamespace(["get", "deployment", "tidemark", "--output=json"])).spec.template;
    const pod = JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata: { name: "tidemark" }, spec });
    const admit = () => JSON.parse(inNamespace(["create", "--dry-run=server", "--output=json", "-f", "-"], pod));
    inNamespace(["create", "serviceaccount", "default"]);
    const admitted = admit().spec;
    // A server drops the fields of features that it has switched off.
    assert.deepEqual([admitted.hostUsers, admitted.containers[0].securityContext.procMount], [false, "Unmasked"]);

    kubectl(["label", "--overwrite", "namespace", "tidemark", "pod-security.kubernetes.io/enforce=baseline"]);
    assert.throws(admit, /violates PodSecurity/);
    const { gitVersion } = JSON.parse(kubectl(["get", "--raw", "/version"]));
    console.log(`Kubernetes ${gitVersion} accepts the manifests and their pod, which the baseline level refuses.`);
  } finally {
    await stop();
  }
}
