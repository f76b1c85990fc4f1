package fakeazure

import (
	"maps"
	"net/http"
	"slices"
)

type resourceGroup struct {
	header
	Properties provisioning `json:"properties"`
}

// checkScope refuses a subscription or group that does not exist. A subscription
// exists from when its first group is made by hand.
func (st *state) checkScope(c *call) error {
	t := c.target
	creating := t.kind == "" && c.Method == http.MethodPut
	if _, ok := st.groups.rows[key(GroupID(t.subscription, t.group))]; ok || creating && c.caller == nil {
		return nil
	}
	for id := range st.groups.rows {
		if !within(id, subscriptionOf(c.id)) {
			continue
		}
		if t.group == "" || creating {
			return nil
		}
		return refuse(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", t.group)
	}
	return refuse(http.StatusNotFound, "SubscriptionNotFound", "The subscription '%s' could not be found.", t.subscription)
}

func (st *state) handleGroup(c *call) (reply, error) {
	id := GroupID(c.target.subscription, c.target.group)
	old, existed := st.groups.rows[key(id)]
	switch c.Method {
	case http.MethodGet:
		return jsonReply(http.StatusOK, old), nil
	case http.MethodPut:
		var group resourceGroup
		if err := decodeBody(c.body, &group); err != nil {
			return reply{}, err
		}
		if err := firstError(checkRegion(&group.Location), checkTags(group.Tags)); err != nil {
			return reply{}, err
		}
		status := http.StatusCreated
		group.ID, group.Name, group.Type = id, c.target.group, "Microsoft.Resources/resourceGroups"
		if existed {
			status, group.ID, group.Name = http.StatusOK, old.ID, old.Name
		}
		group.Properties.setState(stateSucceeded)
		st.groups.set(key(id), group)
		return jsonReply(status, group), nil
	case http.MethodDelete:
		for _, resourceID := range slices.AppendSeq(st.sortedKeys(), maps.Keys(st.profiles.rows)) {
			if within(resourceID, id) {
				return reply{}, refuse(http.StatusConflict, "ResourceGroupNotEmpty",
					"The fake deletes only empty groups, and this one holds %s.", resourceID)
			}
		}
		st.groups.delete(key(id))
		return jsonReply(http.StatusOK, nil), nil
	}
	return reply{}, methodNotAllowed(c)
}
