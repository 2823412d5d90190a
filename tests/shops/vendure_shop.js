// Places and cancels orders through Vendure's own code.
//
//   vendure_shop.js place URL            creates the tables, and prints the codes of the unpaid orders
//   vendure_shop.js cancel URL CODE...

process.env.VENDURE_DISABLE_TELEMETRY = "true";
const vendure = require("@vendure/core");
const { DataImportModule } = require("@vendure/core/dist/data-import/data-import.module");

// A worker has no populator unless a plugin imports it.
class Populating {}
vendure.VendurePlugin({ imports: [DataImportModule], compatibility: "*" })(Populating);

const [command, url, ...codes] = process.argv.slice(2);

const payLater = new vendure.PaymentMethodHandler({
  code: "pay-later",
  description: [],
  args: {},
  createPayment: (_ctx, _order, amount) => ({ amount, state: "Authorized" }),
  settlePayment: () => ({ success: true }),
  cancelPayment: () => ({ success: true }),
});

/** Vendure returns a refusal as a value. */
function checked(result) {
  if (vendure.isGraphQlErrorResult(result)) throw new Error(JSON.stringify(result));
  return result;
}

function named(name, fields) {
  return { translations: [{ languageCode: "en", name, slug: name, description: "" }], ...fields };
}

async function context(app, apiType) {
  const channel = await app.get(vendure.ChannelService).getDefaultChannel();
  return app.get(vendure.RequestContextService).create({ apiType, channelOrToken: channel.token });
}

async function stockUp(app) {
  await app.get(vendure.Populator).populateInitialData({
    defaultLanguage: "en",
    defaultZone: "Europe",
    countries: [{ name: "Germany", code: "DE", zone: "Europe" }],
    taxRates: [{ name: "Standard", percentage: 19 }],
    shippingMethods: [{ name: "Post", price: 500 }],
    paymentMethods: ["Bank transfer", "Card"].map((name) => ({ name, handler: { code: payLater.code, arguments: [] } })),
    collections: [],
  });
  const ctx = await context(app, "admin");
  const locations = app.get(vendure.StockLocationService);
  const [near, far] = [await locations.defaultStockLocation(ctx), await locations.create(ctx, { name: "Far" })];
  const variant = async (sku, trackInventory, stockNear) => {
    const product = await app.get(vendure.ProductService).create(ctx, named(sku));
    const stockLevels = [
      { stockLocationId: near.id, stockOnHand: stockNear },
      { stockLocationId: far.id, stockOnHand: 50 },
    ];
    const input = named(sku, { productId: product.id, sku, price: 1000, trackInventory, stockLevels });
    return (await app.get(vendure.ProductVariantService).create(ctx, [input]))[0].id;
  };
  // There are few lamps nearby, so an order of them takes from both locations.
  return [await variant("tea", "INHERIT", 40), await variant("mug", "TRUE", 40), await variant("lamp", "TRUE", 2), await variant("ebook", "FALSE", 0)];
}

async function order(app, method, lines) {
  const [ctx, orders] = [await context(app, "shop"), app.get(vendure.OrderService)];
  return app.get(vendure.TransactionalConnection).withTransaction(ctx, async (ctx) => {
    const buyer = { emailAddress: "buyer@shop.invalid", firstName: "Test", lastName: "Buyer" };
    const { id } = await orders.create(ctx);
    for (const [variant, quantity] of lines) checked(await orders.addItemToOrder(ctx, id, variant, quantity));
    await orders.addCustomerToOrder(ctx, id, checked(await app.get(vendure.CustomerService).createOrUpdate(ctx, buyer)));
    await orders.setShippingAddress(ctx, id, { streetLine1: "Street 1", countryCode: "DE" });
    const [post] = await orders.getEligibleShippingMethods(ctx, id);
    checked(await orders.setShippingMethod(ctx, id, [post.id]));
    checked(await orders.transitionToState(ctx, id, "ArrangingPayment"));
    return checked(await orders.addPaymentToOrder(ctx, id, { method, metadata: {} }));
  });
}

async function place(app) {
  const [tea, mug, lamp, ebook] = await stockUp(app);
  const unpaid = [
    await order(app, "bank-transfer", [[tea, 3], [mug, 2]]),
    await order(app, "bank-transfer", [[lamp, 5], [ebook, 4], [tea, 1]]),
  ];
  await order(app, "card", [[tea, 6]]);
  const [paid, ctx, orders] = [await order(app, "bank-transfer", [[mug, 7]]), await context(app, "admin"), app.get(vendure.OrderService)];
  for (const payment of await orders.getOrderPayments(ctx, paid.id)) checked(await orders.settlePayment(ctx, payment.id));
  console.log(unpaid.map((one) => one.code).join(" "));
}

async function cancel(app) {
  const orders = app.get(vendure.OrderService);
  for (const code of codes) {
    await app.get(vendure.TransactionalConnection).withTransaction(await context(app, "admin"), async (ctx) => {
      const { id } = await orders.findOneByCode(ctx, code);
      for (const payment of await orders.getOrderPayments(ctx, id)) checked(await orders.cancelPayment(ctx, payment.id));
      checked(await orders.cancelOrder(ctx, { orderId: id, reason: "Unpaid" }));
    });
  }
}

async function main() {
  // A worker has all the services, and listens on no port.
  const { app } = await vendure.bootstrapWorker({
    dbConnectionOptions: { type: "postgres", url, synchronize: command === "place" },
    paymentOptions: { paymentMethodHandlers: [payLater] },
    plugins: [Populating],
    logger: new vendure.DefaultLogger({ level: vendure.LogLevel.Error }),
  });
  await (command === "place" ? place(app) : cancel(app));
  await app.close();
}

main().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
