// Package redirect turns a container's connections towards the proxy, with
// nftables and routes in the container's own network namespace. A listener on
// each name's own address would do without them, but would keep commands from
// binding its port on every address.
//
// It speaks netlink on a socket that was made inside. The shim owns the user
// namespace, and so has CAP_NET_ADMIN there, which no command has.
package redirect

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

const table, chain = "realm", "output"

// Offsets in the IPv4 header, and in UDP's.
const (
	ipProtocol, ipDestination = 9, 16
	udpDestination            = 2
)

// Install does on a NETLINK_NETFILTER socket what nft(8) would for:
//
//	table ip realm {
//		chain output {
//			type nat hook output priority 0
//			ip protocol tcp ip daddr NAMES redirect to PORT
//			ip protocol tcp ip daddr != 127.0.0.0/8 redirect to PORT
//			ip daddr RESOLVER udp dport RESOLVER redirect to PORT
//		}
//	}
//
// The length of names is in whole bytes. It replaces an earlier install.
func Install(socket int, names netip.Prefix, resolver netip.AddrPort, port uint16) error {
	ip := func(offset int, op uint32, value ...byte) []*nl.RtAttr {
		return compare(unix.NFT_PAYLOAD_NETWORK_HEADER, offset, op, value)
	}
	tcp, udp := ip(ipProtocol, unix.NFT_CMP_EQ, unix.IPPROTO_TCP), ip(ipProtocol, unix.NFT_CMP_EQ, unix.IPPROTO_UDP)
	return exchange(socket,
		batchMark(unix.NFNL_MSG_BATCH_BEGIN),
		change(unix.NFT_MSG_NEWTABLE, unix.NLM_F_CREATE, text(unix.NFTA_TABLE_NAME, table)),
		change(unix.NFT_MSG_NEWCHAIN, unix.NLM_F_CREATE, text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, chain), text(unix.NFTA_CHAIN_TYPE, "nat"),
			nest(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT), number(unix.NFTA_HOOK_PRIORITY, 0))),
		change(unix.NFT_MSG_DELRULE, 0, text(unix.NFTA_RULE_TABLE, table), text(unix.NFTA_RULE_CHAIN, chain)),
		rule(port, tcp, ip(ipDestination, unix.NFT_CMP_EQ, names.Addr().AsSlice()[:names.Bits()/8]...)),
		rule(port, tcp, ip(ipDestination, unix.NFT_CMP_NEQ, 127)),
		rule(port, udp, ip(ipDestination, unix.NFT_CMP_EQ, resolver.Addr().AsSlice()...),
			compare(unix.NFT_PAYLOAD_TRANSPORT_HEADER, udpDestination, unix.NFT_CMP_EQ, nl.BEUint16Attr(resolver.Port()))),
		batchMark(unix.NFNL_MSG_BATCH_END),
	)
}

// Route makes an IPv4 address reachable, on a NETLINK_ROUTE socket. With no
// route, a connection fails before any rule sees it.
func Route(socket int, addr netip.Addr) error {
	const loopbackIndex = 1
	route := nl.NewRtMsg()
	route.Family, route.Dst_len, route.Scope = unix.AF_INET, 32, unix.RT_SCOPE_LINK
	request := nl.NewNetlinkRequest(unix.RTM_NEWROUTE, unix.NLM_F_ACK|unix.NLM_F_CREATE|unix.NLM_F_REPLACE)
	request.Data = []nl.NetlinkRequestData{
		route, nl.NewRtAttr(unix.RTA_DST, addr.AsSlice()),
		nl.NewRtAttr(unix.RTA_OIF, nl.Uint32Attr(loopbackIndex)), nl.NewRtAttr(unix.RTA_PREFSRC, []byte{127, 0, 0, 1}),
	}
	return exchange(socket, request)
}

// exchange returns the first error that the kernel answers with. The kernel
// does the work within the send, so every answer is there when that returns.
func exchange(socket int, requests ...*nl.NetlinkRequest) error {
	var batch []byte
	awaited := 0
	for _, r := range requests {
		if batch = append(batch, r.Serialize()...); r.Flags&unix.NLM_F_ACK != 0 {
			awaited++
		}
	}
	// Given an address, the kernel asks only the sender for the capability, and
	// not also the supervisor, which opened the socket.
	if err := unix.Sendto(socket, batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	for buf := make([]byte, 8<<10); awaited > 0; {
		n, _, err := unix.Recvfrom(socket, buf, unix.MSG_DONTWAIT)
		if err != nil {
			return fmt.Errorf("read the kernel's answer: %w", err)
		}
		answers, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, a := range answers {
			if a.Header.Type != unix.NLMSG_ERROR || len(a.Data) < 4 {
				return errors.New("the kernel's answer is no acknowledgement")
			} else if code := int32(binary.NativeEndian.Uint32(a.Data)); code != 0 {
				return unix.Errno(-code)
			}
			awaited--
		}
	}
	return nil
}

func batchMark(kind int) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(kind, 0)
	// An nfgenmsg, which names the subsystem in network order.
	request.AddRawData([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES})
	return request
}

func change(kind, flags int, attrs ...*nl.RtAttr) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_ACK|flags)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.NFPROTO_IPV4, Version: unix.NFNETLINK_V0})
	for _, attr := range attrs {
		request.AddData(attr)
	}
	return request
}

// rule redirects to port the packets that pass every test.
func rule(port uint16, tests ...[]*nl.RtAttr) *nl.NetlinkRequest {
	expressions := append(slices.Concat(tests...),
		expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_1), data(unix.NFTA_IMMEDIATE_DATA, nl.BEUint16Attr(port))),
		expression("redir", number(unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFT_REG_1)),
	)
	return change(unix.NFT_MSG_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_APPEND,
		text(unix.NFTA_RULE_TABLE, table), text(unix.NFTA_RULE_CHAIN, chain), nest(unix.NFTA_RULE_EXPRESSIONS, expressions...))
}

// compare loads bytes of a header, and tests them against value.
func compare(header uint32, offset int, op uint32, value []byte) []*nl.RtAttr {
	return []*nl.RtAttr{
		expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), number(unix.NFTA_PAYLOAD_BASE, header),
			number(unix.NFTA_PAYLOAD_OFFSET, uint32(offset)), number(unix.NFTA_PAYLOAD_LEN, uint32(len(value)))),
		expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, op), data(unix.NFTA_CMP_DATA, value)),
	}
}

func expression(name string, attrs ...*nl.RtAttr) *nl.RtAttr {
	return nest(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nest(unix.NFTA_EXPR_DATA, attrs...))
}

func nest(kind int, attrs ...*nl.RtAttr) *nl.RtAttr {
	parent := nl.NewRtAttr(kind|unix.NLA_F_NESTED, nil)
	for _, attr := range attrs {
		parent.AddChild(attr)
	}
	return parent
}

func text(kind int, value string) *nl.RtAttr { return nl.NewRtAttr(kind, nl.ZeroTerminated(value)) }

func number(kind int, value uint32) *nl.RtAttr { return nl.NewRtAttr(kind, nl.BEUint32Attr(value)) }

func data(kind int, value []byte) *nl.RtAttr {
	return nest(kind, nl.NewRtAttr(unix.NFTA_DATA_VALUE, value))
}
