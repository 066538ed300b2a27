import { vi } from 'vitest';

// Test files share a process, so that the libraries load once. Each still gets its own copy of the project's modules.
vi.resetModules();
