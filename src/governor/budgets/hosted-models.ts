// A local address may be a model server, which costs nothing, or a gateway to a provider. The model's name tells which.
import { anyOf } from '../../base/patterns.ts';

/** Names that only a provider's API serves. They are matched after any `provider/` or `us.anthropic.` prefix. */
const HOSTED_ONLY = anyOf(
  /^claude-|^(?:opus|sonnet|haiku)(?:-\d|$)/,
  /^(?:ft:)?(?:gpt-(?:[3-9]|audio|chat|image|live|realtime)|chatgpt-|o[134](?:-|$)|codex-mini|computer-use)/,
  // Gateways add prefixes of their own, as in `azure-gpt-4o` or `openai:gpt-5`.
  /[-_:](?:claude-(?:opus|sonnet|haiku|\d)|gpt-[3-9]|gemini-\d|o[134]-(?:mini|pro))/,
  /^text-embedding-(?:3|ada|00\d)|^voyage-\d|^voyage-(?:code|context)/,
  /^gemini-|^grok-(?:[3-9]|code|build)|^sonar(?:-pro|-reasoning|-deep|$)/,
  /^nova-(?:\d-)?(?:micro|lite|pro|premier)|^titan-(?:text|embed)/,
  /^qwen[\d.]*(?:-coder|-vl)?-(?:max|plus|turbo|flash)|^deepseek-(?:chat|reasoner)|^moonshot-v/,
  /^(?:mistral|magistral|devstral)-medium-(?:latest|2\d{3})/,
);

/** Signs of downloaded weights: an open family, a size such as `12b`, a file format, or Ollama's default tag. */
const OPEN_WEIGHTS = anyOf(/llama|gemma|gpt-oss|distill|gguf|mlx|:latest$/, /(?<!flash)[-_:]\d+(?:\.\d+)?b\b/);

/**
 * Whether a model is available only from a paid API. `names` are that model's names, with the one in the reply first.
 * That one takes priority, because a local server may answer a request for `gpt-4o` with whichever model it has loaded.
 */
export function isOnlySoldHosted(names: readonly string[]): boolean {
  for (const name of names) {
    const bare = name.toLowerCase().replace(/^(?:.*\/)?(?:[a-z]+\.)*/, '');
    if (OPEN_WEIGHTS.test(bare)) return false;
    if (HOSTED_ONLY.test(bare)) return true;
  }
  return false;
}
