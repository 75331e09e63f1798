import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { NewKey } from '../keys.ts';
import { baseUrl } from './client.ts';
import { Name } from './parts.tsx';

/** Shows a new key's secret, which is never shown again. */
export function NewKeyNotice({ made, onClose }: { readonly made: NewKey; readonly onClose: () => void }): VNode {
  const secret = useRef<HTMLElement>(null);
  const [copyText, setCopyText] = useState('Copy');
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(made.key);
      setCopyText('Copied');
    } catch {
      // A page that is served over plain HTTP has no clipboard, unless it is on loopback.
      if (secret.current) getSelection()?.selectAllChildren(secret.current);
      setCopyText('Selected: copy it by hand');
    }
  };
  return (
    <div class="notice good new-key" role="status">
      <p>
        <strong>
          <Name text={made.name} />
          's key, which is not shown again:
        </strong>{' '}
        <code ref={secret} class="secret">
          {made.key}
        </code>
        <br />
        The base URL is <code>{baseUrl()}/v1</code> for OpenAI clients, and <code>{baseUrl()}</code> for the others.{' '}
        {made.turnedKeysOn && 'Keys are now on: a request without one gets 401.'}
      </p>
      <div class="orders">
        <button type="button" onClick={copy}>
          {copyText}
        </button>
        <button type="button" onClick={onClose}>
          Done
        </button>
      </div>
    </div>
  );
}
