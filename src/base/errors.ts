/** An error that the user can fix. Its message names the cause and the fix, and is shown with no stack trace. */
export class UserError extends Error {
  override readonly name = 'UserError';
}

/** A bad setting or command line, as opposed to something that was tried and failed. It has its own exit code. */
export class UsageError extends UserError {}

/** One line for any thrown value. A failed dual-stack connection has an empty message and keeps its causes inside. */
export function describeError(error: unknown): string {
  if (error instanceof AggregateError && error.errors.length > 0) return error.errors.map(describeError).join('; ');
  if (!(error instanceof Error)) return String(error);
  return error.message || errorCode(error) || error.name;
}

export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}
