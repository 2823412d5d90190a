#compdef lapsed

autoload -U is-at-least

_lapsed() {
    typeset -A opt_args
    typeset -a _arguments_options
    local ret=1

    if is-at-least 5.2; then
        _arguments_options=(-s -S -C)
    else
        _arguments_options=(-s -C)
    fi

    local context curcontext="$curcontext" state line
    _arguments "${_arguments_options[@]}" : \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
'-V[Print version]' \
'--version[Print version]' \
":: :_lapsed_commands" \
"*::: :->lapsed" \
&& ret=0
    case $state in
    (lapsed)
        words=($line[1] "${words[@]}")
        (( CURRENT += 1 ))
        curcontext="${curcontext%:*:*}:lapsed-command-$line[1]:"
        case $line[1] in
            (demo)
_arguments "${_arguments_options[@]}" : \
'--database=[Use this database, not a temporary SQLite file; its own tables are not touched]:URL:_default' \
'--redis=[Use this Redis, not the database lock]:URL:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(init)
_arguments "${_arguments_options[@]}" : \
'--database=[mysql\://, mariadb\://, postgres\://, sqlite\: or a JDBC URL]:URL:_default' \
'--user=[Log in as this user, where the URL names none]:NAME:_default' \
'--password-file=[Read the password from this file, to keep it off the command line]:FILE:_files' \
'--orders=[The table of orders \[default\: the likeliest\]]:TABLE:_default' \
'--learn=[Wait while you cancel this unpaid order in a staging copy of the shop, and map what that changed]:NUMBER:_default' \
'*--tables=[With --learn, read only these tables\: "order*,product" or "*,warehouse.*"]:NAMES:_default' \
'--settle=[With --learn, how long the shop may take to finish a cancel, as through a queue]:DURATION:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--no-preset[Draft a mapping even for a shop that has a preset]' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(check)
_arguments "${_arguments_options[@]}" : \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--show-config[Only print the config in effect, with its preset spelled out and secrets hidden]' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(explain)
_arguments "${_arguments_options[@]}" : \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
':number -- The order'\''s number:_default' \
&& ret=0
;;
(rehearse)
_arguments "${_arguments_options[@]}" : \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
'::number -- The order'\''s number \[default\: the oldest unpaid order\]:_default' \
&& ret=0
;;
(migrate)
_arguments "${_arguments_options[@]}" : \
'(--print --new-journal --sample-shop)--rename-job=[Give the records of the job OLD to the job NEW]:OLD:_default:OLD:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--sample-shop[Also create the sample shop'\''s tables]' \
'(--print)--new-journal[Start an empty journal\: in place of one that was dropped, or for a new job]' \
'--print[Print the SQL, and do not connect]' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(sweep)
_arguments "${_arguments_options[@]}" : \
'--limit=[Close at most this many, oldest first]:N:_default' \
'*--order=[Close only this order, which must be due; may be repeated; needs --job where there are several]:NUMBER:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--dry-run[Only report what would close; takes no lock, and needs only SELECT]' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(run)
_arguments "${_arguments_options[@]}" : \
'--replica=[Its name in logs and reports \[default\: the host'\''s name\]]:NAME:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(status)
_arguments "${_arguments_options[@]}" : \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--strict[Also call each endpoint, and exit 1 for failing orders, a dead endpoint or old debts]' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(history)
_arguments "${_arguments_options[@]}" : \
'--since=[From this time ("2026-01-31 12\:00", in the shop'\''s zone), or this long ago ("2h")]:WHEN:_default' \
'--until=[Before this time (a date means its start), or this long ago]:WHEN:_default' \
'--limit=[The most runs, and the most orders]:N:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(pause)
_arguments "${_arguments_options[@]}" : \
'--reason=[Why, for \`lapsed status\` to show]:TEXT:_default' \
'--for=[Resume by itself after this long ("30m")]:DURATION:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(resume)
_arguments "${_arguments_options[@]}" : \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(audit)
_arguments "${_arguments_options[@]}" : \
'--since=[Only orders closed from this time ("2026-01-31"), or this long ago ("7d")]:WHEN:_default' \
'*--order=[Retake or dismiss only this order, whether or not it matches shop.orders.paid; may be repeated]:NUMBER:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--retake[Take the stock again for those that match shop.orders.paid; exit 1 if any is short]' \
'--dismiss[Mark the findings as seen, and change no stock]' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(undo)
_arguments "${_arguments_options[@]}" : \
'*--order=[This order; may be repeated]:NUMBER:_default' \
'--since=[The orders closed from this time ("2026-01-31 12\:00", in the shop'\''s zone), or this long ago ("2h")]:WHEN:_default' \
'(--order)--until=[Only those closed before this time, or this long ago]:WHEN:_default' \
'--grace=[How long the orders are then left alone, even if they are due]:DURATION:_default' \
'-c+[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--config=[The config file (not for demo and init) \[default\: \$LAPSED_CONFIG, or /etc/lapsed/lapsed.toml\]]:FILE:_files' \
'--job=[Only this job, or those under NAME/ \[default\: all\]]:NAME:_default' \
'--dry-run[Only report what would be undone; needs only SELECT]' \
'--json[Print the result as one JSON object]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(help)
_arguments "${_arguments_options[@]}" : \
":: :_lapsed__subcmd__help_commands" \
"*::: :->help" \
&& ret=0

    case $state in
    (help)
        words=($line[1] "${words[@]}")
        (( CURRENT += 1 ))
        curcontext="${curcontext%:*:*}:lapsed-help-command-$line[1]:"
        case $line[1] in
            (demo)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(init)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(check)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(explain)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(rehearse)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(migrate)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(sweep)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(run)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(status)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(history)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(pause)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(resume)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(audit)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(undo)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(help)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
        esac
    ;;
esac
;;
        esac
    ;;
esac
}

(( $+functions[_lapsed_commands] )) ||
_lapsed_commands() {
    local commands; commands=(
'demo:Run three replicas on a sample shop, kill the winner, brake and undo a mistake, and check the stock' \
'init:Look at a shop'\''s database, and print a first config' \
'check:Check the config, the lock, the schema and the endpoints, without writing' \
'explain:Say why an order is or is not due, or when it was closed' \
'rehearse:Close one unpaid order, show what that changed, and roll it back' \
'migrate:Create or upgrade the lapsed_* tables' \
'sweep:Close the due orders now, once, under the lock' \
'run:Run one replica of the daemon; SIGHUP reloads its config' \
'status:Show the lock, replicas, runs and backlog; exit 1 if ticks are missed, failing or braked' \
'history:List past runs and closed orders, newest first' \
'pause:Stop closing orders, on all replicas' \
'resume:End a pause; after a trip of the brake, approve the config and the orders that are due' \
'audit:Find closed orders that were paid late or reopened; exit 1 if there are any' \
'undo:Make orders that lapsed closed unpaid again, and take their stock back; exit 1 if any is short' \
'help:Print this message or the help of the given subcommand(s)' \
    )
    _describe -t commands 'lapsed commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__audit_commands] )) ||
_lapsed__subcmd__audit_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed audit commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__check_commands] )) ||
_lapsed__subcmd__check_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed check commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__demo_commands] )) ||
_lapsed__subcmd__demo_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed demo commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__explain_commands] )) ||
_lapsed__subcmd__explain_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed explain commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help_commands] )) ||
_lapsed__subcmd__help_commands() {
    local commands; commands=(
'demo:Run three replicas on a sample shop, kill the winner, brake and undo a mistake, and check the stock' \
'init:Look at a shop'\''s database, and print a first config' \
'check:Check the config, the lock, the schema and the endpoints, without writing' \
'explain:Say why an order is or is not due, or when it was closed' \
'rehearse:Close one unpaid order, show what that changed, and roll it back' \
'migrate:Create or upgrade the lapsed_* tables' \
'sweep:Close the due orders now, once, under the lock' \
'run:Run one replica of the daemon; SIGHUP reloads its config' \
'status:Show the lock, replicas, runs and backlog; exit 1 if ticks are missed, failing or braked' \
'history:List past runs and closed orders, newest first' \
'pause:Stop closing orders, on all replicas' \
'resume:End a pause; after a trip of the brake, approve the config and the orders that are due' \
'audit:Find closed orders that were paid late or reopened; exit 1 if there are any' \
'undo:Make orders that lapsed closed unpaid again, and take their stock back; exit 1 if any is short' \
'help:Print this message or the help of the given subcommand(s)' \
    )
    _describe -t commands 'lapsed help commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__audit_commands] )) ||
_lapsed__subcmd__help__subcmd__audit_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help audit commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__check_commands] )) ||
_lapsed__subcmd__help__subcmd__check_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help check commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__demo_commands] )) ||
_lapsed__subcmd__help__subcmd__demo_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help demo commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__explain_commands] )) ||
_lapsed__subcmd__help__subcmd__explain_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help explain commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__help_commands] )) ||
_lapsed__subcmd__help__subcmd__help_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help help commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__history_commands] )) ||
_lapsed__subcmd__help__subcmd__history_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help history commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__init_commands] )) ||
_lapsed__subcmd__help__subcmd__init_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help init commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__migrate_commands] )) ||
_lapsed__subcmd__help__subcmd__migrate_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help migrate commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__pause_commands] )) ||
_lapsed__subcmd__help__subcmd__pause_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help pause commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__rehearse_commands] )) ||
_lapsed__subcmd__help__subcmd__rehearse_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help rehearse commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__resume_commands] )) ||
_lapsed__subcmd__help__subcmd__resume_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help resume commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__run_commands] )) ||
_lapsed__subcmd__help__subcmd__run_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help run commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__status_commands] )) ||
_lapsed__subcmd__help__subcmd__status_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help status commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__sweep_commands] )) ||
_lapsed__subcmd__help__subcmd__sweep_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help sweep commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__help__subcmd__undo_commands] )) ||
_lapsed__subcmd__help__subcmd__undo_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed help undo commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__history_commands] )) ||
_lapsed__subcmd__history_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed history commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__init_commands] )) ||
_lapsed__subcmd__init_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed init commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__migrate_commands] )) ||
_lapsed__subcmd__migrate_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed migrate commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__pause_commands] )) ||
_lapsed__subcmd__pause_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed pause commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__rehearse_commands] )) ||
_lapsed__subcmd__rehearse_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed rehearse commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__resume_commands] )) ||
_lapsed__subcmd__resume_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed resume commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__run_commands] )) ||
_lapsed__subcmd__run_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed run commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__status_commands] )) ||
_lapsed__subcmd__status_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed status commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__sweep_commands] )) ||
_lapsed__subcmd__sweep_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed sweep commands' commands "$@"
}
(( $+functions[_lapsed__subcmd__undo_commands] )) ||
_lapsed__subcmd__undo_commands() {
    local commands; commands=()
    _describe -t commands 'lapsed undo commands' commands "$@"
}

if [ "$funcstack[1]" = "_lapsed" ]; then
    _lapsed "$@"
else
    compdef _lapsed lapsed
fi
