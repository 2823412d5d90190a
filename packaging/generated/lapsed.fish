# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_lapsed_global_optspecs
    string join \n c/config= job= json h/help V/version
end

function __fish_lapsed_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_lapsed_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_lapsed_using_subcommand
    set -l cmd (__fish_lapsed_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c lapsed -n "__fish_lapsed_needs_command" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_needs_command" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_needs_command" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_needs_command" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_needs_command" -s V -l version -d 'Print version'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "demo" -d 'Run three replicas on a sample shop, kill the winner, brake and undo a mistake, and check the stock'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "init" -d 'Look at a shop\'s database, and print a first config'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "check" -d 'Check the config, the lock, the schema and the endpoints, without writing'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "explain" -d 'Say why an order is or is not due, or when it was closed'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "rehearse" -d 'Close one unpaid order, show what that changed, and roll it back'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "migrate" -d 'Create or upgrade the lapsed_* tables'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "sweep" -d 'Close the due orders now, once, under the lock'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "run" -d 'Run one replica of the daemon; SIGHUP reloads its config'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "status" -d 'Show the lock, replicas, runs and backlog; exit 1 if ticks are missed, failing or braked'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "history" -d 'List past runs and closed orders, newest first'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "pause" -d 'Stop closing orders, on all replicas'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "resume" -d 'End a pause; after a trip of the brake, approve the config and the orders that are due'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "audit" -d 'Find closed orders that were paid late or reopened; exit 1 if there are any'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "undo" -d 'Make orders that lapsed closed unpaid again, and take their stock back; exit 1 if any is short'
complete -c lapsed -n "__fish_lapsed_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c lapsed -n "__fish_lapsed_using_subcommand demo" -l database -d 'Use this database, not a temporary SQLite file; its own tables are not touched' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand demo" -l redis -d 'Use this Redis, not the database lock' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand demo" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand demo" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand demo" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand demo" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l database -d 'mysql://, mariadb://, postgres://, sqlite: or a JDBC URL' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l user -d 'Log in as this user, where the URL names none' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l password-file -d 'Read the password from this file, to keep it off the command line' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l orders -d 'The table of orders [default: the likeliest]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l learn -d 'Wait while you cancel this unpaid order in a staging copy of the shop, and map what that changed' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l tables -d 'With --learn, read only these tables: "order*,product" or "*,warehouse.*"' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l settle -d 'With --learn, how long the shop may take to finish a cancel, as through a queue' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l no-preset -d 'Draft a mapping even for a shop that has a preset'
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand init" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand check" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand check" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand check" -l show-config -d 'Only print the config in effect, with its preset spelled out and secrets hidden'
complete -c lapsed -n "__fish_lapsed_using_subcommand check" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand check" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand explain" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand explain" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand explain" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand explain" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand rehearse" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand rehearse" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand rehearse" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand rehearse" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -l rename-job -d 'Give the records of the job OLD to the job NEW' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -l sample-shop -d 'Also create the sample shop\'s tables'
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -l new-journal -d 'Start an empty journal: in place of one that was dropped, or for a new job'
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -l print -d 'Print the SQL, and do not connect'
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand migrate" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand sweep" -l limit -d 'Close at most this many, oldest first' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand sweep" -l order -d 'Close only this order, which must be due; may be repeated; needs --job where there are several' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand sweep" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand sweep" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand sweep" -l dry-run -d 'Only report what would close; takes no lock, and needs only SELECT'
complete -c lapsed -n "__fish_lapsed_using_subcommand sweep" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand sweep" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand run" -l replica -d 'Its name in logs and reports [default: the host\'s name]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand run" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand run" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand run" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand run" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand status" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand status" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand status" -l strict -d 'Also call each endpoint, and exit 1 for failing orders, a dead endpoint or old debts'
complete -c lapsed -n "__fish_lapsed_using_subcommand status" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand status" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand history" -l since -d 'From this time ("2026-01-31 12:00", in the shop\'s zone), or this long ago ("2h")' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand history" -l until -d 'Before this time (a date means its start), or this long ago' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand history" -l limit -d 'The most runs, and the most orders' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand history" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand history" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand history" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand history" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand pause" -l reason -d 'Why, for `lapsed status` to show' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand pause" -l for -d 'Resume by itself after this long ("30m")' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand pause" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand pause" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand pause" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand pause" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand resume" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand resume" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand resume" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand resume" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -l since -d 'Only orders closed from this time ("2026-01-31"), or this long ago ("7d")' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -l order -d 'Retake or dismiss only this order, whether or not it matches shop.orders.paid; may be repeated' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -l retake -d 'Take the stock again for those that match shop.orders.paid; exit 1 if any is short'
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -l dismiss -d 'Mark the findings as seen, and change no stock'
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand audit" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -l order -d 'This order; may be repeated' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -l since -d 'The orders closed from this time ("2026-01-31 12:00", in the shop\'s zone), or this long ago ("2h")' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -l until -d 'Only those closed before this time, or this long ago' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -l grace -d 'How long the orders are then left alone, even if they are due' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -s c -l config -d 'The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]' -r -F
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -l job -d 'Only this job, or those under NAME/ [default: all]' -r
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -l dry-run -d 'Only report what would be undone; needs only SELECT'
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -l json -d 'Print the result as one JSON object'
complete -c lapsed -n "__fish_lapsed_using_subcommand undo" -s h -l help -d 'Print help'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "demo" -d 'Run three replicas on a sample shop, kill the winner, brake and undo a mistake, and check the stock'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "init" -d 'Look at a shop\'s database, and print a first config'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "check" -d 'Check the config, the lock, the schema and the endpoints, without writing'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "explain" -d 'Say why an order is or is not due, or when it was closed'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "rehearse" -d 'Close one unpaid order, show what that changed, and roll it back'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "migrate" -d 'Create or upgrade the lapsed_* tables'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "sweep" -d 'Close the due orders now, once, under the lock'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "run" -d 'Run one replica of the daemon; SIGHUP reloads its config'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "status" -d 'Show the lock, replicas, runs and backlog; exit 1 if ticks are missed, failing or braked'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "history" -d 'List past runs and closed orders, newest first'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "pause" -d 'Stop closing orders, on all replicas'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "resume" -d 'End a pause; after a trip of the brake, approve the config and the orders that are due'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "audit" -d 'Find closed orders that were paid late or reopened; exit 1 if there are any'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "undo" -d 'Make orders that lapsed closed unpaid again, and take their stock back; exit 1 if any is short'
complete -c lapsed -n "__fish_lapsed_using_subcommand help; and not __fish_seen_subcommand_from demo init check explain rehearse migrate sweep run status history pause resume audit undo help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
