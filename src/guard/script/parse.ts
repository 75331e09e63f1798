import { Parser, type Program } from 'acorn';

const MAX_TOKENS = 100_000;

/** Acorn's check for a name that is declared twice takes time that grows with the square of their number. */
const LenientParser = Parser.extend(
  (Base) =>
    class extends Base {
      declareName(): void {}
    },
);

/** Returns undefined if the code is not JavaScript, or is too long or too deeply nested. */
export function parseScript(code: string): Program | undefined {
  let tokens = 0;
  try {
    return LenientParser.parse(code, {
      ecmaVersion: 'latest',
      allowAwaitOutsideFunction: true,
      allowReturnOutsideFunction: true,
      allowImportExportEverywhere: true,
      onToken() {
        if (++tokens > MAX_TOKENS) throw new RangeError('too many tokens');
      },
    });
  } catch {
    return undefined;
  }
}
