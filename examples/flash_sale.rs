//! A flash sale of one product as an HTTP service on loopback. Run as many as you like:
//!
//! ```text
//! cargo run --example flash_sale -- --database sqlite:shop.db --port 8001
//! curl -X POST 127.0.0.1:8001/buy/7      # buyer 7
//! curl -X POST 127.0.0.1:8001/pay/1      # order 1
//! curl 127.0.0.1:8001/stock
//! ```
//!
//! Beside it, `lapsed run -c config/no-server.toml` puts unpaid units on sale again.
//!
//! With `--redis redis://127.0.0.1 --stock-in-redis`, a buyer must first take a unit from a count
//! in Redis, so only as many reach the database as there are units. `config/flash-sale.toml`
//! returns unpaid units to that count too.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use clap::Parser;
use lapsed::Database;
use lapsed::checkout::{Checkout, Payment, Sale};
use lapsed::lock::{Lock, Redis};
use redis::AsyncTypedCommands;
use redis::aio::MultiplexedConnection;
use tokio::net::TcpListener;

const PRODUCT: i64 = 1;
const LONGEST_QUEUE: Duration = Duration::from_secs(5);
/// The key of the product's count in Redis.
const UNITS: &str = "flash-sale:stock:1";
const TAKE_A_UNIT: &str = "if tonumber(redis.call('GET', KEYS[1]) or 0) < 1 then return 0 end
                           redis.call('DECR', KEYS[1])
                           return 1";

#[derive(Parser)]
struct Options {
    #[arg(long, value_name = "URL")]
    database: String,
    /// Without it, buyers queue at a lock in the database
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Counts the units on sale in Redis, from the start of a new shop
    #[arg(long, requires = "redis")]
    stock_in_redis: bool,
    /// 0 takes a free one
    #[arg(long, default_value_t = 8001)]
    port: u16,
    /// The units on sale, unless another process has stocked the shop
    #[arg(long, default_value_t = 100)]
    stock: i64,
}

#[derive(Clone)]
struct Shop {
    checkout: Checkout,
    lock: Lock,
    /// The Redis that counts the units, if one does.
    units: Option<MultiplexedConnection>,
}

type Reply = Result<String, (StatusCode, String)>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let database = Database::new(&options.database)?;
    let checkout = Checkout::new(&database);
    checkout.create_tables().await?;
    let mut units = match options.redis.as_deref().filter(|_| options.stock_in_redis) {
        Some(url) => Some(redis::Client::open(url)?.get_multiplexed_async_connection().await?),
        None => None,
    };
    match (checkout.add_product(PRODUCT, "Flash sale", options.stock).await, &mut units) {
        (Err(error), _) => _ = checkout.stock(PRODUCT).await?.ok_or(error)?,
        // Only a new sale gets a count. One copied from the table later could get units twice, if
        // `lapsed` has returned them to the table and still owes them to Redis.
        (Ok(()), Some(redis)) => redis.set(UNITS, options.stock).await?,
        (Ok(()), None) => {}
    }
    let lock = match options.redis {
        Some(url) => Lock::set_nx_px(Redis::new(&url)?, "flash-sale"),
        None => database.migrate().await.map(|()| Lock::database(&database, "flash-sale"))?,
    };

    let routes = Router::new()
        .route("/buy/{buyer}", post(buy))
        .route("/pay/{order}", post(pay))
        .route("/stock", get(stock))
        .with_state(Shop { checkout, lock, units });
    let listener = TcpListener::bind(("127.0.0.1", options.port)).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

async fn buy(State(shop): State<Shop>, Path(buyer): Path<i64>) -> Reply {
    match sell(shop, buyer).await.map_err(outage)? {
        Sale::Bought { order } => Ok(format!("bought: order {order}\n")),
        Sale::AlreadyBought { order } => {
            Err((StatusCode::CONFLICT, format!("already bought: order {order}\n")))
        }
        Sale::Busy => Err((StatusCode::TOO_MANY_REQUESTS, "busy\n".into())),
        _ => Err((StatusCode::GONE, "sold out\n".into())),
    }
}

/// After a crash or an error the order may exist, so its unit is not given back. The count can then
/// be too low, but never too high.
async fn sell(shop: Shop, buyer: i64) -> Result<Sale, Box<dyn Error>> {
    let sale = shop.checkout.flash_sale(&shop.lock, LONGEST_QUEUE, buyer, PRODUCT);
    let Some(mut redis) = shop.units else { return Ok(sale.await?) };
    let has_unit: bool =
        redis::cmd("EVAL").arg(TAKE_A_UNIT).arg(1).arg(UNITS).query_async(&mut redis).await?;
    if !has_unit {
        return Ok(Sale::SoldOut);
    }
    let sale = sale.await?;
    if !matches!(sale, Sale::Bought { .. }) {
        redis.incr(UNITS, 1).await?;
    }
    Ok(sale)
}

async fn pay(State(shop): State<Shop>, Path(order): Path<i64>) -> Reply {
    match shop.checkout.pay(order).await.map_err(outage)? {
        Payment::Paid | Payment::AlreadyPaid => Ok("paid\n".into()),
        Payment::UnknownOrder => Err((StatusCode::NOT_FOUND, "no such order\n".into())),
        _ => Err((StatusCode::GONE, "too late: the order is closed\n".into())),
    }
}

async fn stock(State(shop): State<Shop>) -> Reply {
    let units = match shop.units {
        Some(mut redis) => {
            redis::cmd("GET").arg(UNITS).query_async(&mut redis).await.map_err(outage)?
        }
        None => shop.checkout.stock(PRODUCT).await.map_err(outage)?,
    };
    Ok(format!("{}\n", units.unwrap_or(0)))
}

fn outage(error: impl Display) -> (StatusCode, String) {
    eprintln!("{error}");
    (StatusCode::SERVICE_UNAVAILABLE, "try again\n".into())
}
