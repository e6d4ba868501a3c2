// Serves franz-go's stand-in for a schema registry: OPEN_ADDRESS GUARDED_ADDRESS PEM_FILE USER PASSWORD.
// The guarded address has the same schemas, behind TLS and basic authentication.
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

func main() {
	open, guarded, pem := os.Args[1], os.Args[2], os.Args[3]
	registry := srfake.New().Handler()
	guard := func(answer http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != os.Args[4] || password != os.Args[5] {
			http.Error(answer, `{"error_code": 401, "message": "Unauthorized"}`, http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(answer, request)
	}
	go func() { log.Fatal(http.ListenAndServeTLS(guarded, pem, pem, http.HandlerFunc(guard))) }()
	log.Fatal(http.ListenAndServe(open, registry))
}
