/** Whether to colour what is written to a stream: it is a terminal that can show it, and `NO_COLOR` is not set. */
export function wantsColor(stream: { readonly isTTY?: boolean }): boolean {
  return stream.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
}
