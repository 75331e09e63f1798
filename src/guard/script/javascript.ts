import type { AnyNode, CallExpression, Function as FunctionNode, Pattern, TemplateLiteral } from 'acorn';
import type { Call, InnerCalls } from '../actions/types.ts';
import { isKnown, UNKNOWN } from '../marks.ts';
import { WorkMeter } from '../meter.ts';
import { type Caller, callFunction, callMethod, spreadInto } from './builtins.ts';
import { parseScript } from './parse.ts';
import {
  type Closure,
  either,
  type Fields,
  forEachOption,
  Global,
  itemsOf,
  joined,
  memberOf,
  optionsOf,
  plainOptions,
  textOf,
  type Value,
} from './values.ts';

const MENTIONS_TOOLS = /\btools?\b|\b(?:globalThis|eval|Function)\b/;
/** Goose has an object for each server, as in `Developer.shell(…)`. */
const SERVERS_CALL = /\b[A-Z]\w{0,63}\.(\w{1,64})\(/g;
const SERVERS_TOOL = /^[A-Z]\w*\.(\w+)$/;
const TOOL = /^tools?(?:\.|$)/;
/** The globals that touch nothing outside the script: the language's own, and the helpers of Codex and Qwen Code. */
const INERT =
  /^(?:(?!Deno|Bun|Web|XML)[A-Z]\w*|tools?|text|image|audio|store|load|notify|exit|console|undefined|(?:set|clear)Timeout|parse\w+|yield_control|generatedImage)$/;

/** The calls that a script makes on its `tools` object. Nothing is executed: every branch is simulated. */
export function callsInJavaScript(code: string, isTool: (name: string) => boolean): InnerCalls | undefined {
  const methods = (): string[] => [...new Set(Array.from(code.matchAll(SERVERS_CALL), ([, name = '']) => name))];
  if (!MENTIONS_TOOLS.test(code) && !methods().some(isTool)) return undefined;
  const program = parseScript(code);
  if (!program) return { calls: [], sealed: false, doubt: 'The script could not be read as JavaScript.' };
  const script = new Script(new WorkMeter(2000 + 4 * code.length), isTool);
  script.meter.attempt(() => script.run(program));
  return { calls: [...script.calls.values()], sealed: script.sealed, doubt: script.meter.shortfall };
}

interface Scope {
  readonly names: Fields;
  readonly outer: Scope | undefined;
  /** What the running function may return. */
  readonly returns: Value[];
  /** How many uncertain branches enclosed the start of this scope. */
  readonly uncertainty: number;
}

class Script implements Caller {
  readonly meter: WorkMeter;
  /** A call that is met again with the same arguments counts once. */
  readonly calls = new Map<string, Call>();
  sealed = true;
  readonly #isTool: (name: string) => boolean;
  readonly #uncalled = new Map<FunctionNode, Closure>();
  readonly #called = new Set<FunctionNode>();
  readonly #running = new Map<FunctionNode, number>();
  #scope: Scope = { names: new Map(), outer: undefined, returns: [], uncertainty: 0 };
  #uncertainty = 0;

  constructor(meter: WorkMeter, isTool: (name: string) => boolean) {
    this.meter = meter;
    this.#isTool = isTool;
  }

  run(program: AnyNode): void {
    this.#evaluate(program);
    // A function that we did not see called may be called in some way that we did not follow.
    for (const closure of this.#uncalled.values()) this.#passToUnknown([closure]);
  }

  call = (callee: Value, args: readonly Value[]): Value =>
    forEachOption(this.meter, [callee], ([each]) => {
      if (typeof each === 'function') return each(args);
      if (!(each instanceof Global)) return this.#passToUnknown(args);
      if (TOOL.test(each.path)) return this.#callTool(each.path.replace(TOOL, ''), args[0]);
      const method = SERVERS_TOOL.exec(each.path)?.[1];
      if (method && this.#isTool(method)) return this.#callTool(method, args[0]);
      if (/^(?:eval|Function)$/.test(each.path) || !isKnown(each.path)) return this.#callTool(UNKNOWN, UNKNOWN);
      return (callFunction(this, each.path, args) ?? [this.#passToUnknown(args)])[0];
    });

  #callTool(name: string, given: Value): Value {
    for (const value of plainOptions(this.meter, given ?? new Map())) {
      const call = { name: name || UNKNOWN, arguments: typeof value === 'string' ? value : JSON.stringify(value) };
      this.calls.set(`${call.name}\n${call.arguments}`, call);
    }
    return UNKNOWN;
  }

  /** Models passing values to unknown code, which may call any function among them with any arguments. */
  #passToUnknown(values: readonly Value[]): Value {
    for (const value of values.flatMap(optionsOf)) {
      this.meter.spend(1);
      if (Array.isArray(value) || value instanceof Map)
        this.meter.nested(() => this.#passToUnknown([...value.values()]));
      const isCallable = typeof value === 'function' || (value instanceof Global && TOOL.test(value.path));
      if (isCallable) this.#maybe(() => this.call(value, Array(8).fill(UNKNOWN)));
    }
    return UNKNOWN;
  }

  #maybe<T>(work: () => T): T {
    this.#uncertainty++;
    try {
      return work();
    } finally {
      this.#uncertainty--;
    }
  }

  #within<T>(outer: Scope, returns: Value[], work: () => T): T {
    const before = this.#scope;
    this.#scope = { names: new Map(), outer, returns, uncertainty: this.#uncertainty };
    try {
      return this.meter.nested(work);
    } finally {
      this.#scope = before;
    }
  }

  #block<T>(work: () => T): T {
    return this.#within(this.#scope, this.#scope.returns, work);
  }

  #scopeOf(name: string): Scope | undefined {
    let scope: Scope | undefined = this.#scope;
    while (scope && !scope.names.has(name)) scope = scope.outer;
    return scope;
  }

  #evaluate(node: AnyNode | null | undefined): Value {
    if (!node) return undefined;
    const { meter } = this;
    meter.spend(1);
    switch (node.type) {
      case 'Program':
      case 'BlockStatement':
        return this.#block(() => {
          const isFunction = (statement: AnyNode): boolean => statement.type === 'FunctionDeclaration';
          for (const each of [...node.body.filter(isFunction), ...node.body.filter((one) => !isFunction(one))]) {
            meter.attempt(() => this.#evaluate(each));
          }
          return undefined;
        });
      case 'VariableDeclaration':
        // A `var` outlives its block, as a name that was never declared does.
        for (const { id, init } of node.declarations) this.#bind(id, this.#evaluate(init), node.kind !== 'var');
        return undefined;
      case 'FunctionDeclaration':
        this.#scope.names.set(node.id?.name ?? '', this.#closure(node));
        return undefined;
      case 'FunctionExpression':
      case 'ArrowFunctionExpression':
        return this.#closure(node);
      case 'ReturnStatement':
        return this.#scope.returns.push(this.#evaluate(node.argument));
      case 'ForOfStatement':
      case 'ForInStatement': {
        const over = this.#evaluate(node.right);
        const keys = over instanceof Map ? [...over.keys()] : UNKNOWN;
        const declared = node.left.type === 'VariableDeclaration' ? node.left.declarations[0]?.id : undefined;
        const round = (item: Value): void => {
          this.#bind(declared ?? (node.left as Pattern), item, declared !== undefined);
          this.#evaluate(node.body);
        };
        const items = itemsOf(meter, node.type === 'ForOfStatement' ? over : keys);
        for (const item of items) this.#maybe(() => this.#block(() => round(item)));
        return undefined;
      }
      case 'ForStatement':
      case 'WhileStatement':
      case 'DoWhileStatement':
        return this.#block(() => {
          const { init, update } = node.type === 'ForStatement' ? node : { init: null, update: null };
          const round = [node.test, node.body, update];
          this.#evaluate(init);
          // The second round sees what the first one changed.
          for (const part of [...round, ...round]) this.#maybe(() => this.#evaluate(part));
          return undefined;
        });
      case 'Identifier': {
        const scope = this.#scopeOf(node.name);
        this.sealed &&= scope !== undefined || INERT.test(node.name);
        if (node.name === 'undefined') return undefined;
        // A variable named `tools` with an unknown value, as from an import, is assumed to be the tools object.
        const value = scope?.names.get(node.name);
        return !scope || (node.name === 'tools' && value === UNKNOWN) ? new Global(node.name) : value;
      }
      case 'ThisExpression':
        return new Global('globalThis');
      case 'Literal':
        return node.value instanceof RegExp || typeof node.value === 'bigint' ? UNKNOWN : node.value;
      case 'TemplateLiteral':
        return this.#template(node, 'cooked');
      case 'TaggedTemplateExpression': {
        const tag = this.#evaluate(node.tag);
        const text = this.#template(node.quasi, 'raw');
        return tag instanceof Global && tag.path === 'String.raw' ? text : this.call(tag, [UNKNOWN]);
      }
      case 'ArrayExpression':
        return this.#list(node.elements);
      case 'ObjectExpression': {
        const fields: Fields = new Map();
        for (const each of node.properties) {
          if (each.type === 'SpreadElement') spreadInto(meter, fields, this.#evaluate(each.argument));
          else fields.set(textOf(this.#key(each.key, each.computed)), this.#evaluate(each.value));
        }
        return fields;
      }
      case 'MemberExpression':
        return memberOf(meter, this.#evaluate(node.object), this.#key(node.property, node.computed));
      case 'CallExpression':
        return this.#callExpression(node);
      case 'NewExpression':
        this.call(this.#evaluate(node.callee), this.#list(node.arguments));
        return UNKNOWN;
      case 'AwaitExpression':
        return this.#evaluate(node.argument);
      case 'ChainExpression':
      case 'ExpressionStatement':
        return this.#evaluate(node.expression);
      case 'ConditionalExpression':
        this.#evaluate(node.test);
        return this.#maybe(() => either([this.#evaluate(node.consequent), this.#evaluate(node.alternate)]));
      case 'LogicalExpression':
        return either([this.#evaluate(node.left), this.#maybe(() => this.#evaluate(node.right))]);
      case 'BinaryExpression':
        return this.#operate(node.operator, this.#evaluate(node.left), this.#evaluate(node.right));
      case 'AssignmentExpression': {
        const { operator, left } = node;
        const right = this.#evaluate(node.right);
        const value = operator === '=' ? right : this.#operate(operator.slice(0, -1), this.#evaluate(left), right);
        this.#bind(left, value, false);
        return value;
      }
      case 'UpdateExpression':
        this.#bind(node.argument as Pattern, UNKNOWN, false);
        return UNKNOWN;
      case 'CatchClause':
        return this.#block(() => {
          if (node.param) this.#bind(node.param, UNKNOWN, true);
          return this.#evaluate(node.body);
        });
      default:
        // `if`, `try`, `switch` and all the rest: any part may run.
        this.sealed &&= !/^(?:Import|With)/.test(node.type);
        for (const part of Object.values(node).flat()) if (part?.type) this.#maybe(() => this.#evaluate(part));
        return UNKNOWN;
    }
  }

  #operate(operator: string, left: Value, right: Value): Value {
    const isText = optionsOf(left)
      .concat(optionsOf(right))
      .some((each) => typeof each === 'string');
    return operator === '+' && isText ? joined(this.meter, [left, right]) : UNKNOWN;
  }

  #key(node: AnyNode, computed: boolean): Value {
    return !computed && node.type === 'Identifier' ? node.name : this.#evaluate(node);
  }

  #list(nodes: readonly (AnyNode | null)[]): Value[] {
    return nodes.flatMap((node) =>
      node?.type === 'SpreadElement' ? itemsOf(this.meter, this.#evaluate(node.argument)) : [this.#evaluate(node)],
    );
  }

  #template({ quasis, expressions }: TemplateLiteral, form: 'raw' | 'cooked'): Value {
    const parts = quasis.flatMap(({ value, tail }, at) => [value[form], tail ? '' : this.#evaluate(expressions[at])]);
    return joined(this.meter, parts);
  }

  #callExpression({ callee, arguments: nodes }: CallExpression): Value {
    if (callee.type !== 'MemberExpression') return this.call(this.#evaluate(callee), this.#list(nodes));
    const target = [this.#evaluate(callee.object), this.#key(callee.property, callee.computed)];
    const args = this.#list(nodes);
    return forEachOption(this.meter, target, ([self, key]) => {
      const isCallable = typeof self === 'function' || (self instanceof Global && self.path.includes('.'));
      if (isCallable && key === 'call') return this.call(self, args.slice(1));
      if (isCallable && key === 'apply') return this.call(self, itemsOf(this.meter, args[1]));
      if (isCallable && key === 'bind') return (rest) => this.call(self, [...args.slice(1), ...rest]);
      return (callMethod(this, self, textOf(key), args) ?? [this.call(memberOf(this.meter, self, key), args)])[0];
    });
  }

  #closure(node: FunctionNode): Closure {
    const outer = this.#scope;
    const closure: Closure = (args) => {
      const depth = this.#running.get(node) ?? 0;
      // A recursive call is followed once more, with unknown arguments.
      if (depth > 1) return UNKNOWN;
      this.#called.add(node);
      this.#uncalled.delete(node);
      this.#running.set(node, depth + 1);
      const returns: Value[] = [];
      try {
        return this.#within(outer, returns, () => {
          this.#bindList(node.params, depth > 0 ? args.map(() => UNKNOWN) : args, true);
          const value = this.#evaluate(node.body);
          return node.body.type === 'BlockStatement' ? either(returns) : value;
        });
      } finally {
        this.#running.set(node, depth);
      }
    };
    if (!this.#called.has(node)) this.#uncalled.set(node, closure);
    return closure;
  }

  #bindList(patterns: readonly (Pattern | null)[], items: readonly Value[], declares: boolean): void {
    for (const [at, pattern] of patterns.entries()) {
      if (pattern) this.#bind(pattern, pattern.type === 'RestElement' ? items.slice(at) : items[at], declares);
    }
  }

  #bind(pattern: Pattern, value: Value, declares: boolean): void {
    const { meter } = this;
    meter.spend(1);
    if (pattern.type === 'Identifier') {
      let scope = declares ? this.#scope : this.#scopeOf(pattern.name);
      if (!scope) for (scope = this.#scope; scope.outer; ) scope = scope.outer;
      // If the assignment may not happen, the variable may also keep its old value.
      const keeps = !declares && scope.uncertainty < this.#uncertainty && scope.names.get(pattern.name) !== undefined;
      scope.names.set(pattern.name, keeps ? either([scope.names.get(pattern.name), value]) : value);
    } else if (pattern.type === 'MemberExpression') {
      const key = textOf(this.#key(pattern.property, pattern.computed));
      for (const owner of optionsOf(this.#evaluate(pattern.object))) {
        if (owner instanceof Map) owner.set(key, owner.has(key) ? either([owner.get(key), value]) : value);
        else if (Array.isArray(owner)) owner.push(value, UNKNOWN);
        else this.#passToUnknown([value]);
      }
    } else if (pattern.type === 'ObjectPattern') {
      for (const each of pattern.properties) {
        if (each.type === 'RestElement') this.#bind(each, value, declares);
        else this.#bind(each.value, memberOf(meter, value, this.#key(each.key, each.computed)), declares);
      }
    } else if (pattern.type === 'ArrayPattern') {
      const items = Array.isArray(value) ? value : pattern.elements.map((_, at) => memberOf(meter, value, at));
      this.#bindList(pattern.elements, items, declares);
    } else if (pattern.type === 'AssignmentPattern') {
      const options = optionsOf(value).map((each) => each ?? this.#evaluate(pattern.right));
      this.#bind(pattern.left, either(options), declares);
    } else this.#bind(pattern.argument, value, declares);
  }
}
