package integration

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

func TestNodeDialsAServerThatHasItsOwnUsers(t *testing.T) {
	c := newCluster(t)
	c.startNATS(&server.Options{Username: "mesh", Password: "hunter2"})
	dial := fmt.Sprintf("mesh: {connect: ['nats://%s', 'nats://mesh:hunter2@%s']}\n", freeAddress(t), c.bus)
	a, b := c.node("a", exposeAll+dial+c.trust("b")), c.node("b", exposeAll+dial+c.trust("a"), workflow("job", `return "done";`))
	start(a, b)
	a.awaitTool("b/job")
	a.host("").call("b__job", `{}`, "").want(t, "done")
	if said := a.log.String() + a.cli("describe", "--live", "--json").want(t, 0).stdout; strings.Contains(said, "hunter2") {
		t.Errorf("the password shows in:\n%s", said)
	}
}

func TestNodeDialsWithCredentialsOverTLS(t *testing.T) {
	c := newCluster(t)
	pair := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		keys, err := create()
		check(t, err)
		public, err := keys.PublicKey()
		check(t, err)
		return keys, public
	}
	operator, operatorID := pair(nkeys.CreateOperator)
	account, accountID := pair(nkeys.CreateAccount)
	user, userID := pair(nkeys.CreateUser)
	accountToken, err := jwt.NewAccountClaims(accountID).Encode(operator)
	check(t, err)
	userToken, err := jwt.NewUserClaims(userID).Encode(account)
	check(t, err)
	seed, err := user.Seed()
	check(t, err)
	creds, err := jwt.FormatUserConfig(userToken, seed)
	check(t, err)
	accounts := new(server.MemAccResolver)
	check(t, accounts.Store(accountID, accountToken))

	certified := httptest.NewTLSServer(nil) // for its certificate, which is good for 127.0.0.1
	certified.Close()
	c.startNATS(&server.Options{TrustedKeys: []string{operatorID}, AccountResolver: accounts, TLSConfig: certified.TLS, TLSTimeout: patience.Seconds()})

	dial := fmt.Sprintf("mesh: {connect: 'tls://%s', creds: mesh.creds, tls: {ca: ca.pem}}\n", c.bus)
	a, b := c.node("a", exposeAll+dial+c.trust("b")), c.node("b", exposeAll+dial+c.trust("a"), workflow("job", `return "done";`))
	a.cli("serve").want(t, 1, "mesh.creds")
	for _, n := range []*node{a, b} {
		n.write("mesh.creds", string(creds))
		n.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})))
	}
	start(a, b)
	a.awaitTool("b/job")
	a.host("").call("b__job", `{}`, "").want(t, "done")
}
