# scripts/package builds the binary, stages the files, and defines the macros that are used here.

Name: lapsed
Version: %{lapsed_version}
Release: 1
Summary: %{lapsed_summary}
License: MIT OR Apache-2.0
Requires: ca-certificates

# The rpm of CentOS 7 cannot read zstd, and the staged files are packed as they are.
%define _binary_payload w9.gzdio
%define _build_id_links none
%define __os_install_post %{nil}

%description
%{lapsed_description}

%install
cp -a "%{staged}/." "%{buildroot}"

%post
# Installing starts nothing. An upgrade restarts the replicas that are running.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart 'lapsed@*.service' || true
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop lapsed.target 'lapsed@*.service' || true
fi

%files
%dir /etc/lapsed
/usr/bin/lapsed
/usr/lib/systemd/system/lapsed*
/usr/share/bash-completion/completions/lapsed
/usr/share/fish/vendor_completions.d/lapsed.fish
/usr/share/zsh/site-functions/_lapsed
/usr/share/man/man1/lapsed.1.gz
%doc /usr/share/doc/lapsed
%license /usr/share/licenses/lapsed
