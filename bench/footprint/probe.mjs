// Loaded into a worker with --import, to report what it holds after a collection.
process.on('message', () => {
  globalThis.gc();
  process.send(process.memoryUsage());
});
