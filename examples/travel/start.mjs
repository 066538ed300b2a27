await import(process.argv.includes('--dashboard') ? './dashboard/start.mjs' : './batch.mjs');
