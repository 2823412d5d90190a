<?php

// Places and cancels orders through OpenCart's own code. It runs in a copy of OpenCart's `upload` directory.
//
//   opencart_shop.php place URL            installs the shop, and prints the numbers of the unpaid orders
//   opencart_shop.php cancel URL NUMBER...

declare(strict_types=1);

const PENDING = 1;
const PROCESSING = 2;
const CANCELED = 7;
const ZONE = 'Asia/Kolkata';

/** @param array<string, int|string> $url */
function install(array $url): void
{
    copy('config-dist.php', 'config.php');
    copy('admin/config-dist.php', 'admin/config.php');
    $options = "--username admin --email admin@shop.invalid --password only-for-tests --http_server http://127.0.0.1/"
        . " --db_driver mysqli --db_hostname {$url['host']} --db_port {$url['port']} --db_username {$url['user']}"
        . " --db_database " . substr($url['path'], 1) . " --db_prefix shop_";
    $said = (string)shell_exec(PHP_BINARY . " install/cli_install.php install $options");
    if (!str_contains($said, 'SUCCESS')) {
        throw new RuntimeException($said);
    }
}

/** Serves one request for a page that does not exist, which leaves the whole shop loaded. */
function start(string $database): object
{
    $config = preg_replace("/('DB_DATABASE', ')\w+/", "\${1}$database", (string)file_get_contents('config.php'));
    file_put_contents('config.php', $config);
    $_SERVER += ['HTTP_HOST' => '127.0.0.1', 'SERVER_PORT' => 80, 'REMOTE_ADDR' => '127.0.0.1'];
    $_GET['route'] = 'error/not_found';
    ob_start();
    require 'index.php';
    ob_end_clean();
    set_exception_handler(null);
    set_error_handler(null);
    $registry->get('load')->model('checkout/order');
    return $registry;
}

/**
 * @param list<array{int, int, int, list<int>}> $lines product, master, quantity and option values
 * @param list<array{string, string, float}> $totals code, title and value
 */
function order(object $shop, string $method, int $status, array $lines, array $totals = []): int
{
    $text = 'subscription_id invoice_prefix store_id store_name store_url firstname lastname email telephone comment'
        . ' affiliate_id commission marketing_id tracking ip forwarded_ip user_agent accept_language shipping_method';
    $address = 'address_id firstname lastname company address_1 address_2 city postcode country country_id zone'
        . ' zone_id address_format';
    $data = array_fill_keys(explode(' ', $text), '');
    foreach (explode(' ', $address) as $part) {
        $data += ["payment_$part" => '', "shipping_$part" => ''];
    }
    $option = fn (int $id) => ['product_option_value_id' => $id, 'product_option_id' => 0]
        + ['name' => '', 'value' => '', 'type' => 'select'];
    $product = fn (array $line) => array_combine(['product_id', 'master_id', 'quantity'], array_slice($line, 0, 3))
        + ['option' => array_map($option, $line[3]), 'name' => '', 'model' => '']
        + ['price' => 10, 'total' => 10 * $line[2], 'tax' => 0, 'reward' => 0];
    $total = fn (array $total) => array_combine(['code', 'title', 'value'], $total)
        + ['extension' => 'opencart', 'sort_order' => 1];
    $orders = $shop->get('model_checkout_order');
    $id = $orders->addOrder($data + [
        'customer_id' => 1, 'customer_group_id' => 1, 'language_id' => 1, 'language_code' => 'en-gb',
        'currency_id' => 2, 'currency_code' => 'USD', 'currency_value' => 1,
        'payment_method' => ['name' => $method, 'code' => "$method.$method"],
        'total' => 10.5 * array_sum(array_column($lines, 2)),
        'products' => array_map($product, $lines),
        'totals' => array_map($total, $totals),
    ]);
    $orders->addHistory($id, $status);
    return $id;
}

function place(object $shop): void
{
    foreach (
        [
            "UPDATE shop_product SET master_id = 29 WHERE product_id = 31",
            "UPDATE shop_product SET subtract = 0 WHERE product_id = 33",
            "UPDATE shop_coupon SET status = 1, date_end = '2200-01-01'",
            "INSERT INTO shop_customer SET customer_id = 1, customer_group_id = 1, custom_field = '', status = 1",
            "INSERT INTO shop_customer_reward SET customer_id = 1, description = '', points = 500",
        ] as $statement
    ) {
        $shop->get('db')->query($statement);
    }
    $spent = [['coupon', 'Coupon (1111)', -10], ['reward', 'Points (20)', -2], ['credit', 'Credit', -3]];
    $unpaid = [
        order($shop, 'bank_transfer', PENDING, [[28, 0, 3, []], [32, 0, 2, []], [33, 0, 4, []]]),
        order($shop, 'bank_transfer', PENDING, [[31, 29, 2, []], [29, 0, 1, []], [42, 0, 5, [6, 1, 0]]], $spent),
    ];
    order($shop, 'cod', PENDING, [[28, 0, 6, []]], $spent);
    order($shop, 'bank_transfer', PROCESSING, [[42, 0, 7, [6]]]);
    echo implode(' ', $unpaid), "\n";
}

[, $command, $url] = $argv;
$url = parse_url($url);
$database = substr($url['path'], 1);
if ($command === 'place') {
    install($url);
    (new mysqli($url['host'], $url['user'], '', $database, $url['port']))
        ->query("UPDATE shop_setting SET value = '" . ZONE . "' WHERE `key` = 'config_timezone'");
    place(start($database));
} else {
    $orders = start($database)->get('model_checkout_order');
    foreach (array_slice($argv, 3) as $number) {
        $orders->addHistory((int)$number, CANCELED, 'Unpaid');
    }
}
