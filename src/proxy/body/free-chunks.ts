/** Memory that is transferred to a closed port is freed there and then. Node 20 has no `ArrayBuffer.transfer`. */
const nowhere = new MessageChannel().port1;
nowhere.close();

/**
 * Empties chunks that have been copied and that nothing else holds. Left to the collector, they would bring on a full
 * collection every few dozen agent requests. One that shares its memory with others is left alone.
 */
export function freeChunks(chunks: readonly Uint8Array[]): void {
  const owners = chunks.filter((chunk) => chunk.byteLength === chunk.buffer.byteLength);
  nowhere.postMessage(
    null,
    owners.map((chunk) => chunk.buffer as ArrayBuffer),
  );
}
