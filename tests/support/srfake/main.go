// Serves franz-go's stand-in for a schema registry: OPEN_ADDRESS GUARDED_ADDRESS PEM_FILE USER PASSWORD.
// The guarded address has the same schemas, behind TLS. It takes that login, or any client certificate.
package main

import (
	"crypto/tls"
	"log"
	"net/http"
	"os"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

func main() {
	open, guarded, pem := os.Args[1], os.Args[2], os.Args[3]
	registry := srfake.New().Handler()
	guard := func(answer http.ResponseWriter, request *http.Request) {
		user, password, _ := request.BasicAuth()
		if (user != os.Args[4] || password != os.Args[5]) && len(request.TLS.PeerCertificates) == 0 {
			http.Error(answer, `{"error_code": 401, "message": "Unauthorized"}`, http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(answer, request)
	}
	asking := &tls.Config{ClientAuth: tls.RequestClientCert}
	server := http.Server{Addr: guarded, Handler: http.HandlerFunc(guard), TLSConfig: asking}
	go func() { log.Fatal(server.ListenAndServeTLS(pem, pem)) }()
	log.Fatal(http.ListenAndServe(open, registry))
}
