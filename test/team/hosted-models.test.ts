import { expect, it } from 'vitest';
import { isOnlySoldHosted } from '../../src/governor/budgets/hosted-models.ts';

const HOSTED = `claude-opus-4-5 anthropic/claude-sonnet-4.5 us.anthropic.claude-opus-4-5-v1:0 Claude-Opus-9 sonnet gpt-4o
  openrouter/openai/gpt-5.2 gpt-3.5-turbo o3 o4-mini ft:gpt-4o:acme::x text-embedding-3-small models/gemini-2.5-pro
  gemini-1.5-flash-8b grok-4 amazon.nova-pro-v1:0 sonar-pro qwen3-coder-plus qwen3.5-plus deepseek-chat
  azure-gpt-4o databricks-claude-opus-4-5 anthropic--claude-opus-4-5 openai:gpt-5 vertex_gemini-2.5-pro azure-o4-mini`;
const OPEN = `qwen3:8b qwen3-coder gpt-oss:20b openai/gpt-oss-120b gemma3 llama3.3 deepseek-r1 deepseek-v3.2 mistral
  kimi-k2 glm-4.6 gpt2 gpt-j gpt4all gpt-4-x-alpaca-13b grok-1 olmo2 text-embedding-nomic-embed-text-v1.5 tiny
  Qwen3-14B-Claude-4.5-Opus-Distill claude-3.7-sonnet-reasoning-gemma3-12B claude-3-5-sonnet:latest opus-mt-en-de`;

it('knows the models that are only sold hosted', () => {
  expect(HOSTED.split(/\s+/).filter((name) => !isOnlySoldHosted([name]))).toEqual([]);
});

it('takes no open-weight model for one', () => {
  expect(OPEN.split(/\s+/).filter((name) => isOnlySoldHosted([name]))).toEqual([]);
});

it.each([
  ['Qwen3-8B-Q4_K_M.gguf', 'gpt-4o', false],
  ['claude-opus-4-5', 'smart', true],
  ['production', 'claude-opus-4-5', true],
])('a reply from %s to a request for %s is hosted: %s', (served, asked, isHosted) => {
  expect(isOnlySoldHosted([served, asked])).toBe(isHosted);
});
