import { execFileSync } from 'node:child_process';

const USUAL_MB = 64;

/** A `ulimit -d` that leaves this much to the proxy. Node 26 reserves 512 MB more than Node 20 before it runs any code. */
export function dataLimitMb(wantedMb: number): number {
  const status = execFileSync(process.execPath, ['-p', 'fs.readFileSync("/proc/self/status", "utf8")']).toString();
  const bareMb = Math.round(Number(/^VmData:\s+(\d+)/m.exec(status)?.[1]) / 1024);
  return wantedMb + Math.max(0, bareMb - USUAL_MB);
}

/** `NODE_OPTIONS` that make Node report this memory limit, as it does in a container. A `ulimit` then enforces it. */
export function reportingLimit(megabytes: number): string {
  return `--import=data:text/javascript,process.constrainedMemory=()=>${megabytes * 2 ** 20}`;
}
