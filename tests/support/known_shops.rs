//! Small copies of the shops that have a preset. Each has an unpaid order that is due, and others
//! that must stay.

use super::database::Engine;
use super::shop::Shop;

macro_rules! fixtures {
    ($name:expr; $($preset:literal),*) => {
        match $name {
            $($preset => include_str!(concat!("../suite/mapping/fixtures/", $preset, ".sql")),)*
            other => panic!("{other} has no fixture"),
        }
    };
}

pub fn fixture(preset: &str) -> &'static str {
    fixtures!(preset; "mmall", "foodie", "sell", "macrozheng-mall", "litemall", "crmeb-java", "ruoyi-mall", "shopxo", "gulimall", "oscar", "opencart", "vendure")
}

impl Shop {
    /// On the database that the shop comes with. It has no mapping yet.
    pub fn known(preset: &str) -> Self {
        let engine =
            if ["oscar", "vendure"].contains(&preset) { Engine::Postgres } else { Engine::MySql };
        let shop = Self::empty_named(engine, &format!("mall{}_oms", fastrand::u32(..)));
        if preset == "shopxo" {
            // MySQL 9.6 has MD5 only in this component. Elsewhere, or a second time, this fails.
            let _ = super::session::Session::open(&shop.url)
                .try_run("INSTALL COMPONENT 'file://component_classic_hashing'");
        }
        shop.run(&fixture(preset).replace("gulimall_wms", &shop.warehouse_database()));
        shop
    }

    /// gulimall keeps its stock in a database of its own.
    pub fn warehouse_database(&self) -> String {
        self.database().replace("_oms", "_wms")
    }

    pub fn use_preset(&self, preset: &str) {
        self.replace_config(&format!(
            "[database]\nurl = '{}'\n[shop]\npreset = '{preset}'\ntimezone = 'UTC'",
            self.url
        ));
        if preset == "gulimall" {
            self.configure(&format!("shop.prefix = '{}'", self.database().replace("oms", "")));
        }
    }
}
