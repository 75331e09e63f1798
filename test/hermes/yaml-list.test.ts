import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { YamlFile } from '../../src/hermes/setup/yaml-list.ts';

const PATH = ['hooks', 'pre_tool_call'] as const;
const OURS = { command: "node '/a b/c: #d'", timeout: 10 };
const added = (text: string) => new YamlFile(text, 'config.yaml').with(PATH, OURS);
const removed = (file: YamlFile) => file.without(PATH, (item) => (item as typeof OURS).command === OURS.command).text;

const FILES = {
  'an empty file': '',
  'comments alone': '# nothing yet\n',
  'no hooks': '# top\nmodel:   "x"  # why\nflag: yes\nmode: 0644\n\n# end\n',
  'document markers': '%YAML 1.1\n---\nmodel: x\n...\n',
  'a block scalar last': 'prompt: |\n  line one\n\n  line two\n\n',
  'an empty value last': 'model: x\nproviders:\n',
  'an indented document': '  model: x\n',
  'a byte-order mark and CRLF': '\uFEFFmodel: x\r\nhooks:\r\n  pre_tool_call:\r\n    - command: theirs\r\n',
  'a byte-order mark before the hooks': '\uFEFFhooks:\n  post_tool_call: []\n',
  'other events': 'hooks:\n    post_tool_call:\n        -   command: theirs\n    # later\nmodel: x\n',
  'a list as PyYAML writes it':
    'hooks:\n  pre_tool_call:\n  - command: a very long\n      folded line\n    timeout: 5\nz: 1\n',
  'comments round the list':
    'hooks:\n  pre_tool_call: # mine\n    # first\n    - command: a # why\n    # last\n\nz: 1\n',
  'an empty key with a comment': 'hooks: # none yet\nmodel: x\n',
  'an empty mapping': 'hooks: {}\nmodel: x\n',
  'an empty list': 'hooks:\n  pre_tool_call: []\n',
  'a flow list': 'hooks: {pre_tool_call: [{command: a}, ]}\n',
  JSON: '{\n  "model": "x",\n  "hooks": {"post_tool_call": []}\n}\n',
  'a file with no last line break': 'model: x',
  'an empty key': 'hooks:\nmodel: x\n',
  'a null': 'hooks: null # off\n',
  'a null list': 'hooks:\n  pre_tool_call: ~\n  other: []\n',
  'a marker alone': '---\n',
  'a flow null': '{hooks: {pre_tool_call: }}\n',
  'anchors elsewhere': 'base: &b {a: 1}\nother:\n  <<: *b\n',
};

/** The settings as Hermes's YAML 1.1 parser reads them. An empty list of hooks is the same as none. */
function meaningOf(text: string) {
  const { hooks, ...rest } = parse(text, { version: '1.1', intAsBigInt: true }) ?? {};
  return { ...rest, hooks: { ...hooks, pre_tool_call: hooks?.pre_tool_call ?? [] } };
}

test.each(Object.entries(FILES))(
  'an entry is added to %s and removed, and settings and comments stay',
  (_name, text) => {
    const file = added(text);
    expect(parse(file.text).hooks.pre_tool_call.at(-1)).toEqual(OURS);
    expect(meaningOf(removed(file))).toEqual(meaningOf(text));
    for (const comment of text.match(/# .*/g) ?? []) expect(removed(file)).toContain(comment);
  },
);

test.each(['model: x\n', '# top\nmodel: x # why\n', 'hooks:\n  post_tool_call: []\n'])(
  'removing the only entry from %j leaves no empty key behind',
  (text) => {
    expect(removed(added(text))).toBe(text);
  },
);

test('values keep their spelling', () => {
  const text = `id: 123456789012345678901\nmode: 0644\nflag: yes\nword: "no"\nat: 1:30\nrate: 1e3\nempty:\nnone: ~\nname: ''\n`;
  expect(added(text).text.slice(0, text.length)).toBe(text);
});

test('an entry is found among others after Hermes has written the file in its own style', () => {
  const ours = `  - command: "node '/a b/c:\n      #d'"\n    timeout: 10\n`;
  const [before, after] = ['hooks:\n  pre_tool_call:\n  - command: a\n', '  # theirs\n  - command: b\n'];
  expect(parse(removed(new YamlFile(before + ours + after, 'config.yaml')))).toEqual(parse(before + after));
});

test.each([
  ['a: [1\n', /not valid YAML \(.*line \d/],
  ['a:\n\tb: 1\n', /not valid YAML/],
  ['a: 1\n---\nb: 2\n', /not valid YAML/],
  ['hooks: {}\nhooks: {}\n', /not valid YAML/],
  ['a: *nowhere\n', /not valid YAML/],
  ['- a\n', /does not hold/],
  ['hooks: [a]\n', /hooks must be a mapping/],
  ['hooks: {pre_tool_call: run}\n', /pre_tool_call must be a list/],
  ['hooks:\n  pre_tool_call: &both\n    - command: a\n  post_tool_call: *both\n', /no anchor, alias or merge/],
  ['mine: &m {post_tool_call: []}\nhooks: *m\n', /no anchor, alias or merge/],
])('%j is refused', (text, message) => {
  expect(() => added(text)).toThrow(message);
});

test('an error does not quote the file', () => {
  expect(() => added('api_key: sk-secret: x\n')).toThrow(/^(?!.*sk-secret).*not valid YAML.*$/);
});
