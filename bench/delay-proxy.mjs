// Usage: node delay-proxy.mjs <port> <target port> <ms>. Adds a round trip's delay, on the way back from the target.
import { connect, createServer } from 'node:net';

const [port, target, delayMs] = process.argv.slice(2).map(Number);
createServer({ noDelay: true }, (client) => {
  const server = connect({ port: target, host: '127.0.0.1', noDelay: true });
  client.pipe(server);
  server.on('data', (data) => setTimeout(() => client.write(data), delayMs));
  for (const [socket, other] of [
    [client, server],
    [server, client],
  ])
    socket.on('error', () => {}).on('close', () => other.destroy());
}).listen(port, '127.0.0.1');
