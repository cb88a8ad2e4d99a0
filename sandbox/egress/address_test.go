package egress

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// The check alone: nothing here connects.
func TestPublic(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("2001:db8::7")}
	for wanted, list := range map[bool]string{
		true: "203.0.113.8 172.32.0.1 100.128.0.1 2001:db8::8 ::ffff:203.0.113.8 64:ff9b::203.0.113.8",
		false: `127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
			192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
			64:ff9b::169.254.169.254 64:ff9b:1::1 2002:a00:1:: 2001::1 203.0.113.7 ::ffff:203.0.113.7 64:ff9b::203.0.113.7 2001:db8::7`,
	} {
		for _, text := range strings.Fields(list) {
			if public(netip.MustParseAddr(text), own) != wanted {
				t.Errorf("public(%s) is not %v", text, wanted)
			}
		}
	}
}

func TestOwnAddressesHoldLoopback(t *testing.T) {
	if own, err := ownAddresses(); !slices.Contains(own, Address().Addr()) {
		t.Errorf("got %v, %v", own, err)
	}
}
