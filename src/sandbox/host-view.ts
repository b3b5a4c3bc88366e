// What a bubblewrap sandbox sees of the host, as arguments to bwrap.
import { existsSync, lstatSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";

const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const SYSTEM_SETTINGS = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d"];
/** Where the distributions keep the certificates that they trust. Their neighbours hold private keys. */
const CERTIFICATES = [
  ...["/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/openssl.cnf"],
  ...["/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust/extracted", "/etc/ca-certificates/extracted"],
];
const SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];

function within(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === "/" ? "/" : `${folder}/`);
}

const bind = (path: string): string[] => ["--ro-bind", path, path];

export function systemFolders(): string[] {
  return [
    ...SYSTEM_FOLDERS.filter((path) => existsSync(path)).flatMap((path) =>
      lstatSync(path).isSymbolicLink() ? ["--symlink", readlinkSync(path), path] : bind(path),
    ),
    ...SYSTEM_SETTINGS.flatMap((path) => ["--ro-bind-try", path, path]),
  ];
}

/**
 * The running Node, its shared libraries and its npm. Not the folder it was installed into, which can be someone's
 * home. A library is shown under its versioned name and the shorter one that programs ask for.
 */
function runningNode(visible: (path: string) => boolean): string[] {
  if (visible(process.execPath)) return [];
  const prefix = dirname(dirname(process.execPath));
  const mapped = readFileSync("/proc/self/maps", "utf8").match(/\/.*\.so[.\d]*$/gm) ?? [];
  const libraries = [...new Set(mapped)].filter((path) => !visible(path) && !path.includes("/node_modules/"));
  const args = [
    ...bind(process.execPath),
    ...libraries.flatMap((path) =>
      [...new Set([path, path.replace(/(\.so\.\d+)[.\d]*$/, "$1")])].flatMap((name) => ["--ro-bind", path, name]),
    ),
  ];
  const npm = join(prefix, "lib/node_modules/npm");
  if (!existsSync(npm)) return args;
  const link = (name: string): string[] => ["--symlink", join(npm, `bin/${name}-cli.js`), join(prefix, "bin", name)];
  return [...args, ...bind(npm), ...link("npm"), ...link("npx")];
}

/** `hidden` folders, such as the data folder, are covered up when they lie inside a folder that is shown. */
export function hostView(toolchains: readonly string[], hidden: readonly string[]): { args: string[]; path: string } {
  const shown = [...SYSTEM_FOLDERS, ...toolchains].filter((path) => existsSync(path));
  const covered = shown.flatMap((folder) => {
    const real = realpathSync(folder);
    if (real !== folder && SYSTEM_FOLDERS.includes(folder)) return [];
    return hidden.filter((path) => path !== real && within(path, real)).map((path) => folder + path.slice(real.length));
  });
  const inCovered = (path: string): boolean => covered.some((folder) => within(path, folder));
  const visible = (path: string): boolean =>
    toolchains.some((folder) => within(path, folder) && inCovered(folder)) ||
    (shown.some((folder) => within(path, folder)) && !inCovered(path));
  const args = [
    ...systemFolders(),
    ...CERTIFICATES.flatMap((path) => ["--ro-bind-try", path, path]),
    ...toolchains.filter((folder) => !inCovered(folder)).flatMap(bind),
    ...covered.flatMap((folder) => ["--tmpfs", folder]),
    ...toolchains.filter(inCovered).flatMap(bind),
    ...runningNode(visible),
  ];
  const programs = toolchains.map((folder) => (existsSync(join(folder, "bin")) ? join(folder, "bin") : folder));
  return { args, path: [...new Set([...programs, dirname(process.execPath), ...SYSTEM_PATH])].join(":") };
}
