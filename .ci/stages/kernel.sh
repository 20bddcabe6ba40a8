# The suites on Debian's 6.1 kernel, the oldest with all that the io_uring backend uses. It boots in
# qemu, without a network card, from a memory file system that holds busybox and the build.
#
# Two guests with one CPU each share the suites. With two CPUs in one guest, qemu 7.2 can miss that
# one CPU has patched kernel code that the other is translating, and the guest then hangs. The kernel
# patches itself whenever the first socket with UDP_GRO opens or the last one closes.
# Packages: qemu-system-x86 cpio

[[ $(uname -m) == x86_64 ]] || skip_stage "the guest runs this machine's programs, on x86-64"
guest=$cache/guest
unpack_packages amd64 "$guest" linux-image-cloud-amd64 busybox-static
kernels=("$guest"/boot/vmlinuz-6.1.*)

enter_default_build
root=$work/kernel-root
rm -rf "$root"
mkdir -p "$root"/{usr/{bin,lib,lib64},dev,proc,sys,tmp,etc}
ln -s usr/bin usr/lib usr/lib64 "$root"

# copy: puts the files named on standard input at the same paths in the guest.
copy() {
    sort -u | xargs cp -uL --parents -t "$root"
}

mapfile -t programs < <(find "$PWD" -type f -perm -u+x)
git -C "$top" ls-files --cached --others --exclude-standard | sed "s|^|$top/|" | copy
printf '%s\n' "${programs[@]}" /bin/bash "$PWD"/lib/.libs/*.so.* | copy
# The C library loads libgcc_s by itself, to end a thread.
{ ldd "${programs[@]}" /bin/bash 2>/dev/null || true; gcc -print-file-name=libgcc_s.so.1; } |
    grep -oE '(^|\s)/(usr/)?lib[^ ]*' | tr -d ' \t' | xargs realpath -s | copy
cp "$guest/bin/busybox" "$root/usr/bin"
echo '127.0.0.1 localhost' >"$root/etc/hosts"

cat >"$root/init" <<END
#!/bin/bash
export PATH=/usr/bin HOME=/tmp CI_RESULTS=/tmp/results CK_TIMEOUT_MULTIPLIER=6 CI_SUITE_SECONDS=600
/usr/bin/busybox --install -s /usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ip link set lo up
ulimit -n 65536
cd '$PWD'
export srcdir='$(variable srcdir)'
$(variable AM_TESTS_ENVIRONMENT)
for suite in $(suites); do echo ./\$suite; done |
    awk -v half="\$half" 'NR % 2 == half' | xargs -n 1 '$top/.ci/suite'
{ cat /tmp/results; echo "finished on Linux \$(uname -r)"; } >/dev/ttyS1
poweroff -f
END
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$work/kernel.cpio"

# boot HALF: runs the even suites or the odd ones. The kernel passes "half" on to init.
boot() {
    timeout 30m qemu-system-x86_64 -nodefaults -display none -no-reboot -accel tcg -m 3G \
        -kernel "${kernels[0]}" -initrd "$work/kernel.cpio" \
        -append "console=ttyS0 quiet panic=-1 softlockup_panic=1 mitigations=off half=$1" \
        -serial "file:$work/kernel.console.$1" -serial "file:$work/kernel.serial.$1"
}

rm -f "$work"/kernel.{console,serial}.*
boot 0 &
boot 1 &
wait
for half in 0 1; do
    cat "$work/kernel.console.$half"
    tr -d '\r' <"$work/kernel.serial.$half" >>"$CI_RESULTS"
    grep '^finished on Linux 6\.1\.' "$work/kernel.serial.$half"
    grep -q '^count [1-9]' "$work/kernel.serial.$half"
done
