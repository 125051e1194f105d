package network

import (
	"net/netip"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestRawAddressKeepsNothingOfTheLastOne(t *testing.T) {
	var fresh, used rawIPSockaddr
	ipv6 := netip.MustParseAddrPort("[::1]:53")
	testutil.Must(used.set(netip.MustParseAddrPort("127.0.0.1:80"), false))
	testutil.Must(used.set(ipv6, true))
	testutil.Must(fresh.set(ipv6, true))
	testutil.Equal(t, used, fresh)
}
