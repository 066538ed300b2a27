// BullMQ ships types for its scripts only beside the build that Node cannot import.
declare module 'bullmq/dist/cjs/scripts/*' {
  type Script = { name: string; content: string };
  export const addStandardJob: Script;
  export const moveToActive: Script;
  export const moveToFinished: Script;
  export const removeJob: Script;
  export const pause: Script;
}
