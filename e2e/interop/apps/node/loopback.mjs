// Loaded ahead of one of the SDK's examples. Those listen on every interface,
// and some on a fixed port. This moves them to loopback, and to MCP_PORT.
import { Server } from 'node:net';

const fixedPort = 3000;
const listen = Server.prototype.listen;

Server.prototype.listen = function (port, onListening) {
  const wanted = Number(port) === fixedPort ? process.env.MCP_PORT : port;
  return listen.call(this, Number(wanted), '127.0.0.1', onListening);
};
