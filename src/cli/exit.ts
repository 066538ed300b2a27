export const EXIT = { succeeded: 0, failed: 1, refused: 2, paused: 3, interrupted: 130 } as const;
