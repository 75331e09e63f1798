import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { type ApiError, asApiError, signIn } from './client.ts';
import { Logo } from './logo.tsx';
import { Alert } from './parts.tsx';

export function SignIn({ linkError }: { readonly linkError: ApiError | undefined }): VNode {
  const [token, setToken] = useState('');
  const [tokenError, setTokenError] = useState<ApiError>();
  const error = tokenError ?? linkError;
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn(token.trim()).catch((cause: unknown) => setTokenError(asApiError(cause)));
  };

  return (
    <main class="sign-in">
      <Logo />
      <form class="card" onSubmit={submit}>
        <h1>Sign in</h1>
        <p>
          Run <code>uhaa console</code> where the proxy runs. It opens a link that signs this browser in.
        </p>
        <label class="field">
          Or paste the operator token
          <input type="password" autocomplete="off" required onInput={(event) => setToken(event.currentTarget.value)} />
          <small>
            <code>UHAA_TOKEN</code>, or the file <code>token</code> in <code>UHAA_HOME</code>
          </small>
        </label>
        {error && <Alert text={error.message} />}
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
