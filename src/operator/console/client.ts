// The pass is kept in sessionStorage, so it ends with the tab.
const PASS_KEY = 'uhaa-pass';
const TIMEOUT_MS = 15_000;

/** Emits `change` when the tab is signed in or out. */
export const signIns = new EventTarget();

export class ApiError extends Error {
  /** The proxy did not answer. A gateway in front of it may have. */
  readonly isGone: boolean;

  constructor(message: string, isGone: boolean) {
    super(message);
    this.isGone = isGone;
  }
}

export function isSignedIn(): boolean {
  return sessionStorage.getItem(PASS_KEY) !== null;
}

/** Signs in with a link's ticket, or with the operator's token. */
export async function signIn(secret: string): Promise<void> {
  if (!/^[ -~]+$/.test(secret)) throw new ApiError('That is not a token: it is empty, or not plain ASCII.', false);
  const { pass } = await readAnswer<{ pass: string }>(await send('POST', 'sign-in', secret));
  sessionStorage.setItem(PASS_KEY, pass);
  signIns.dispatchEvent(new Event('change'));
}

/**
 * If the proxy does not confirm the sign-out, this rejects and the tab keeps its pass, so that the person can try
 * again.
 */
export async function signOut(): Promise<void> {
  await call('POST', 'sign-out');
  forgetPass();
}

/** The address that a model's clients are given. */
export function baseUrl(): string {
  return new URL('..', location.href).href.replace(/\/$/, '');
}

function forgetPass(): void {
  sessionStorage.removeItem(PASS_KEY);
  signIns.dispatchEvent(new Event('change'));
}

export async function call<Answer>(method: string, path: string, body?: object): Promise<Answer> {
  const pass = sessionStorage.getItem(PASS_KEY) ?? '';
  const response = await send(method, path, pass, body);
  if (response.status === 401 && sessionStorage.getItem(PASS_KEY) === pass) forgetPass();
  return readAnswer(response);
}

export async function download(path: string, name: string): Promise<void> {
  const response = await send('GET', path, sessionStorage.getItem(PASS_KEY) ?? '');
  if (!response.ok) await readAnswer(response);
  saveFile(name, await response.blob());
}

export function saveFile(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(String(error), false);
}

function send(method: string, path: string, bearer: string, body?: object): Promise<Response> {
  return fetch(`api/${path}`, {
    method,
    headers: { authorization: `Bearer ${bearer}`, ...(body && { 'content-type': 'application/json' }) },
    body: body ? JSON.stringify(body) : null,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw gone();
  });
}

async function readAnswer<Answer>(response: Response): Promise<Answer> {
  const answer: (Answer & { error?: { message?: unknown } }) | null = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const message = answer?.error?.message;
  throw typeof message === 'string' ? new ApiError(message.replace('[uhaa] ', ''), false) : gone();
}

function gone(): ApiError {
  return new ApiError('The proxy is not answering.', true);
}
