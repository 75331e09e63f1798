/** Hosted providers that agents have built in, under the ids and with the base URLs that pi gives them. */
export const BUILT_IN: Readonly<Record<string, string>> = {
  anthropic: 'https://api.anthropic.com',
  cerebras: 'https://api.cerebras.ai/v1',
  deepseek: 'https://api.deepseek.com',
  groq: 'https://api.groq.com/openai/v1',
  openai: 'https://api.openai.com/v1',
  together: 'https://api.together.ai/v1',
  xai: 'https://api.x.ai/v1',
};

/** `provider/model`, where the model's own name may have slashes too. */
export function splitModel(text: string | undefined): { provider: string | undefined; model: string | undefined } {
  const [, provider, model = text] = /^([^/]+)\/(.+)$/.exec(text ?? '') ?? [];
  return { provider, model };
}
