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

use std::error::Error;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use clap::Parser;
use lapsed::checkout::{Checkout, Payment, Sale};
use lapsed::lock::{Lock, Redis};
use lapsed::{Database, DatabaseError};
use tokio::net::TcpListener;

const PRODUCT: i64 = 1;
const LONGEST_QUEUE: Duration = Duration::from_secs(5);

#[derive(Parser)]
struct Options {
    #[arg(long, value_name = "URL")]
    database: String,
    /// Without it, buyers queue at a lock in the database
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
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
}

type Reply = Result<String, (StatusCode, String)>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let database = Database::new(&options.database)?;
    let checkout = Checkout::new(&database);
    checkout.create_tables().await?;
    if let Err(error) = checkout.add_product(PRODUCT, "Flash sale", options.stock).await {
        checkout.stock(PRODUCT).await?.ok_or(error)?;
    }
    let lock = match options.redis {
        Some(url) => Lock::set_nx_px(Redis::new(&url)?, "flash-sale"),
        None => database.migrate().await.map(|()| Lock::database(&database, "flash-sale"))?,
    };

    let routes = Router::new()
        .route("/buy/{buyer}", post(buy))
        .route("/pay/{order}", post(pay))
        .route("/stock", get(stock))
        .with_state(Shop { checkout, lock });
    let listener = TcpListener::bind(("127.0.0.1", options.port)).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

async fn buy(State(shop): State<Shop>, Path(buyer): Path<i64>) -> Reply {
    match shop
        .checkout
        .flash_sale(&shop.lock, LONGEST_QUEUE, buyer, PRODUCT)
        .await
        .map_err(outage)?
    {
        Sale::Bought { order } => Ok(format!("bought: order {order}\n")),
        Sale::AlreadyBought { order } => {
            Err((StatusCode::CONFLICT, format!("already bought: order {order}\n")))
        }
        Sale::Busy => Err((StatusCode::TOO_MANY_REQUESTS, "busy\n".into())),
        _ => Err((StatusCode::GONE, "sold out\n".into())),
    }
}

async fn pay(State(shop): State<Shop>, Path(order): Path<i64>) -> Reply {
    match shop.checkout.pay(order).await.map_err(outage)? {
        Payment::Paid | Payment::AlreadyPaid => Ok("paid\n".into()),
        Payment::UnknownOrder => Err((StatusCode::NOT_FOUND, "no such order\n".into())),
        _ => Err((StatusCode::GONE, "too late: the order is closed\n".into())),
    }
}

async fn stock(State(shop): State<Shop>) -> Reply {
    Ok(format!("{}\n", shop.checkout.stock(PRODUCT).await.map_err(outage)?.unwrap_or(0)))
}

fn outage(error: DatabaseError) -> (StatusCode, String) {
    eprintln!("{error}");
    (StatusCode::SERVICE_UNAVAILABLE, "try again\n".into())
}
