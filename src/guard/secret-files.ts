import { GLOB } from './marks.ts';
import { among } from './options.ts';
import { baseName, fromHome, names, wholeDirectory } from './paths.ts';

/** `env` and `keys` may not be read. `sensitive` may be read, since projects keep such files, but not sent away. */
export type Secrecy = 'env' | 'keys' | 'sensitive';

/** Credential stores that are recognised by the end of their path, in any folder. */
const STORES = `.ssh/id_rsa .ssh/id_ed25519 .ssh/id_ecdsa .ssh/id_dsa .ssh/identity id_rsa id_ed25519 id_ecdsa id_dsa
  .netrc _netrc .authinfo .pgpass .git-credentials .vault-token .aws/credentials .kube/config .docker/config.json .gnupg/secring.gpg
  .config/gh/hosts.yml .config/glab-cli/config.yml containers/auth.json .config/helm/registry/config.json .config/git/credentials
  .config/gcloud/application_default_credentials.json .config/gcloud/credentials.db .config/gcloud/access_tokens.db
  .config/rclone/rclone.conf .config/sops/age/keys.txt .config/doctl/config.yaml .config/pypoetry/auth.toml
  .azure/accessTokens.json .azure/msal_token_cache.json .azure/msal_token_cache.bin .cargo/credentials .cargo/credentials.toml .gem/credentials
  .terraform.d/credentials.tfrc.json .cache/huggingface/token .codex/auth.json .claude/.credentials.json
  .hermes/auth.json .qwen/oauth_creds.json .local/share/opencode/auth.json .pi/agent/auth.json
  .composer/auth.json .config/composer/auth.json .config/github-copilot/hosts.json .oci/oci_api_key.pem`.split(/\s+/);

/** Stores that are recognised only at this exact path, since a project may have a harmless file of the same name. */
const PLACED_STORES =
  `~/.config/hub ~/.npmrc ~/.pypirc ~/.my.cnf ~/.s3cfg ~/.boto ~/.terraformrc /etc/shadow /etc/gshadow
  /etc/kubernetes/admin.conf /etc/rancher/k3s/k3s.yaml /etc/master.passwd ~/.config/op/config ~/.m2/settings-security.xml`.split(
    /\s+/,
  );

const STORE_PATTERN = new RegExp(
  [
    String.raw`(?:^|/)\.ssh/(?:id_[^/]*|[^/]*(?:[_.]key|\.pem))$`,
    String.raw`(?:^|/)(?:\.gnupg/private-keys-v1\.d|\.aws/(?:sso|cli)/cache|\.password-store)(?:/|$)`,
    String.raw`^~/(?:Library/Keychains|\.local/share/keyrings|\.config/gcloud/legacy_credentials)(?:/|$)`,
    String.raw`(?:^|/)\.config/hub$`,
    String.raw`^/etc/ssh/ssh_host_\w+_key$`,
  ].join('|'),
);
const STORE_DIRECTORIES = '.ssh .aws .gnupg .kube .azure ~/.docker ~/.config/gcloud ~/.config/gh';
/** Any other file directly in `.ssh` is assumed to be a key, since keys can have any name. */
const IN_SSH =
  /(?:^|\/)\.ssh\/(?!config|known_hosts|authorized_|allowed_|environment|socket|control|README|rc$|.*\.(?:conf|d|md|txt|sock)$)[\w.-]+$/;
const BACKUP = /(?<=\w)(?:\.(?:bak|backup|old|orig|save)|[~-])$/;
const ENV_FILE = /^\.(?:env|dev\.vars)(?:\.|$|\uffff)/;
const TEMPLATE = /[._-](?:example|sample|template|tmpl|tpl|dist|defaults?|schema|md|[jt]s)(?:\.|$)/;
const SENSITIVE_NAME =
  /\.(?:key|pem|p12|pfx|jks|keystore|kdbx|ppk|tfvars|tfstate|env)$|^(?:\.npmrc|\.envrc|kubeconfig|credentials(?:\.json)?|secrets?\.(?:json|ya?ml|toml)|service[-_]account[^/]*\.json)$/;
const CERTIFICATE = /(?:cert|chain|crt|pub|public|bundle|\bca)\.(?:pem|key)$/;
const SENSITIVE_PLACE = /^~\/\.(?:ssh|aws|gnupg|kube|azure|docker|config\/gcloud)\/|^\/proc\/[^/]+\/environ$/;

/** Where the credential stores usually are, each an absolute path or one that starts with `~/`. */
export function credentialStores(): string[] {
  const folders = `${STORE_DIRECTORIES} .password-store .local/share/keyrings .config/containers/auth.json`.split(' ');
  const hostKeys = ['rsa', 'ecdsa', 'ed25519'].map((kind) => `/etc/ssh/ssh_host_${kind}_key`);
  return [...STORES, ...PLACED_STORES, ...folders, ...hostKeys].map((path) =>
    /^[~/]/.test(path) ? path : `~/${path}`,
  );
}

export function secrecyOf(fullPath: string, tree: boolean, home: string): Secrecy | undefined {
  const path = fromHome(fullPath.replace(/^\/private(?=\/etc)/, ''), home).replace(BACKUP, '');
  const name = baseName(path);
  if (name.endsWith('.pub')) return undefined;
  if (isStore(path) || IN_SSH.test(path)) return 'keys';
  if ((ENV_FILE.test(name) && !TEMPLATE.test(name)) || endsIn(path, '.env') || name === '.pypirc') return 'env';
  if (tree) {
    const directory = wholeDirectory(path);
    if (among(directory, STORE_DIRECTORIES) || among(baseName(directory), STORE_DIRECTORIES)) return 'keys';
    if (among(directory, '~ ~/.config / /etc /home /Users')) return 'sensitive';
  }
  const extension = name.slice(name.lastIndexOf('.'));
  const named = SENSITIVE_NAME.test(name) || (isDeliberate(extension) && names(extension, '.key'));
  return SENSITIVE_PLACE.test(path) || (named && !CERTIFICATE.test(name)) ? 'sensitive' : undefined;
}

function isStore(path: string): boolean {
  return (
    STORE_PATTERN.test(path) ||
    STORES.some((store) => endsIn(path, store)) ||
    PLACED_STORES.some((store) => names(path, store) && isDeliberate(baseName(path)))
  );
}

function endsIn(path: string, ending: string): boolean {
  if (!path.includes(GLOB)) return path.endsWith(ending) && (path[path.length - ending.length - 1] ?? '/') === '/';
  const tail = path.split('/').slice(-ending.split('/').length).join('/');
  const inHome = path.startsWith('~/') && isDeliberate(baseName(path));
  return (inHome || isDeliberate(tail)) && names(tail, ending);
}

/** Whether a pattern targets particular files. `.e*` does, whereas `*` and `.*rc` match them only by chance. */
function isDeliberate(pattern: string): boolean {
  return !pattern.slice(0, 2).includes(GLOB);
}
