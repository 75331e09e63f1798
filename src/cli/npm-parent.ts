/** What npm hands to its shell for `npx uhaa-proxy` and for `npm start`. */
const STARTED_BY_NPM = /^['"]?(uhaa|uhaa-proxy|node bin\/uhaa\.js)['"]?$/;

/**
 * npm passes a signal on only to the shell that it started, and Debian's shell then dies without telling us.
 * Rather than keep the port as an orphan, take the shell's end as that signal.
 */
export function stopWhenNpmDoes(): void {
  if (!STARTED_BY_NPM.test(process.env.npm_lifecycle_script ?? '')) return;
  const parent = process.ppid;
  const timer = setInterval(() => {
    if (process.ppid !== parent) process.kill(process.pid, 'SIGTERM');
  }, 250).unref();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => clearInterval(timer));
}
