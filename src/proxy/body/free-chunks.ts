/** Memory that is transferred to a closed port is freed immediately. Node 20 has no `ArrayBuffer.transfer`. */
const nowhere = new MessageChannel().port1;
nowhere.close();

/**
 * Frees chunks that have been copied and have no other owner. Otherwise they would trigger a full garbage collection
 * every few dozen agent requests. A chunk that shares its memory with others is left alone.
 */
export function freeChunks(chunks: readonly Uint8Array[]): void {
  const owners = chunks.filter((chunk) => chunk.byteLength === chunk.buffer.byteLength);
  nowhere.postMessage(
    null,
    owners.map((chunk) => chunk.buffer as ArrayBuffer),
  );
}
