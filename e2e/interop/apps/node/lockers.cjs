// A Fastify app with swagger-ui, at its default paths. NODE_PATH says where the packages are.
const app = require('fastify')();

app.register(require('@fastify/swagger'), { openapi: { info: { title: 'Lockers', version: '1.0.0' } } });
app.register(require('@fastify/swagger-ui'));
app.register(async () => {
  app.get('/lockers', { schema: { summary: 'Find a free locker at a station' } }, async () => [12]);
  app.post('/rentals', { schema: { summary: 'Rent a locker for a day' } }, async () => ({ locker: 12 }));
});
app.listen({ host: '127.0.0.1', port: Number(process.env.PORT) });
