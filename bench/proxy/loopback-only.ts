// Preloaded into Portkey's gateway, which has no host option and would listen on every interface.
import { Server } from 'node:net';

const { listen } = Server.prototype;
Server.prototype.listen = function (this: Server, port: unknown, ...rest: unknown[]): Server {
  if (typeof port !== 'number') throw new Error('this form of listen() cannot be kept to loopback');
  return Reflect.apply(listen, this, [port, '127.0.0.1', ...rest.filter((each) => typeof each === 'function')]);
};
