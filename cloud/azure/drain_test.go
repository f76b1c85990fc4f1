package azure_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

func draining(addresses ...string) []cloud.Endpoint {
	endpoints := pods(cloud.Terminating, addresses...)
	for i := range endpoints {
		endpoints[i].Draining = true
	}
	return endpoints
}

func TestARegionsLastPodsStayUpUntilItHasLeftTheGlobalPool(t *testing.T) {
	e := onFake(t, setup{settings: fakeazure.Settings{IdleRegionsDrawTraffic: true}})
	e.serve(podA1, podB)
	global, east := e.converge(web(podA1, podB)).Addresses[0], fakeazure.Source{Region: "eastus2"}

	e.inject(fakeazure.Fault{Kind: fakeazure.Unavailable, Method: fakeazure.Writes, Path: "-global-", Count: fakeazure.Forever})
	service := web(podA1)
	service.Endpoints = append(service.Endpoints, pods(cloud.Held, podB)...)
	e.follow(service, 30*time.Second)
	if answer, err := e.call(east, global); answer != podB {
		t.Errorf("while the Global pool still has the east, a client there got %q (%v)", answer, err)
	}

	must(t, e.fake.ClearFaults(e.ctx))
	status := e.converge(service)
	if answer, err := e.call(east, global); answer != podA1 {
		t.Errorf("in the end a client in the east got %q (%v)", answer, err)
	}
	must(t, mentions(status.Notices, v1alpha1.ReasonNoPodUp, "vnet-b"))
}

func TestADrainedMemberServesOnlyTheAddressThatNoOtherCan(t *testing.T) {
	e := onFake(t, setup{settings: fakeazure.Settings{IdleRegionsDrawTraffic: true}})
	e.serve(podA1, podA2, podB)
	e.converge(web(podA1, podA2, podB))

	service := web(podA1)
	service.Endpoints = append(service.Endpoints, draining(podA2, podB)...)
	status := e.converge(service)
	global, inWest, inEast := status.Addresses[0], status.Addresses[1], status.Addresses[2]
	for range 3 {
		if answer, err := e.call(fakeazure.Source{Region: "eastus2"}, global); answer != podA1 {
			t.Errorf("the Global address answered %q (%v)", answer, err)
		}
		e.wantAnswer(inWest, podA1)
		e.wantAnswer(inEast, podB)
	}
	must(t, mentions(status.Notices, v1alpha1.ReasonOnlyDrainedPods, "vnet-b", "some-member"))
	if len(status.Notices) != 1 {
		t.Errorf("the west has another pod, but the notices are %v", status.Notices)
	}
}

func TestThePoolsAreReportedApartFromAnOptionThatCannotBeMet(t *testing.T) {
	e := onFake(t, setup{})
	e.converge(web(podA1, podB))
	service := web(podA1)
	service.Endpoints = append(service.Endpoints, draining(podB)...)
	service.Options, _ = cloud.ParseOptions(map[string]string{"service.beta.kubernetes.io/azure-pip-name": "absent"})
	pools := func(want func(cloud.PoolStatus) bool) {
		t.Helper()
		e.await(func() error {
			_, err := e.driver.Ensure(service)
			if got := e.driver.Pools(service.Name); err == nil || !want(got) {
				return errors.Join(err, fmt.Errorf("the pools are %+v", got))
			}
			return nil
		})
	}

	e.inject(fakeazure.Fault{Kind: fakeazure.Forbidden, Method: fakeazure.Writes, Count: fakeazure.Forever})
	pools(func(got cloud.PoolStatus) bool { return got.Err != nil && !errors.Is(got.Err, cloud.ErrPending) })
	must(t, e.fake.ClearFaults(e.ctx))
	pools(func(got cloud.PoolStatus) bool {
		return got.Err == nil && mentions(got.Notices, v1alpha1.ReasonOnlyDrainedPods, "vnet-b") == nil
	})
}
