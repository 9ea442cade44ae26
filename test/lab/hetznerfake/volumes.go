package hetznerfake

import (
	"fmt"
	"net/http"
)

type volume struct {
	Common
	Size     int
	location location
	ready    bool
	holder   int64
}

func (v *volume) device() string { return fmt.Sprint("scsi-0HC_Volume_", v.ID) }

func (v *volume) render(*project) object {
	status := "creating"
	if v.ready {
		status = "available"
	}
	return object{"size": v.Size, "location": v.location.render(), "status": status, "server": orNull(v.holder), "format": nil, "linux_device": "/dev/disk/by-id/" + v.device()}
}

func (v *volume) remove(*project) object {
	require(v.holder == 0, "resource_in_use", "volume %d is attached", v.ID)
	return nil
}

func (v *volume) mustSuit(where location) {
	v.mustBeIdle()
	require(v.holder == 0, "volume_already_attached", "volume %d is attached", v.ID)
	require(v.location == where, invalid, "volume %d is in another location", v.ID)
}

var volumeRoutes = map[string]handler{
	"POST /volumes": func(c *call) (int, object) {
		var wanted struct{ Location string }
		v := &volume{}
		c.decode(&wanted)
		c.decode(v)
		require(v.Size >= 10 && v.Size <= 10240, invalid, "size must be 10 to 10240")
		v.location = locationOf(wanted.Location)
		c.store("volumes", v)
		creation := c.start("create_volume", v, 1, func() { v.ready = true })
		creation.fail = func() { delete(c.tables["volumes"], v.ID) }
		return http.StatusCreated, object{"volume": c.show(v), "action": creation.render(), "next_actions": []object{}}
	},
	"POST /volumes/{id}/actions/attach": func(c *call) (int, object) {
		var wanted struct{ Server int64 }
		c.decode(&wanted)
		v, s := subject[*volume](c, "volumes"), find[*server](c.project, "servers", wanted.Server)
		v.mustSuit(s.location)
		return c.act("attach_volume", s, func() { v.holder = s.ID })
	},
	"POST /volumes/{id}/actions/detach": func(c *call) (int, object) {
		v := subject[*volume](c, "volumes")
		return c.act("detach_volume", v, func() { v.holder = 0 })
	},
	"POST /volumes/{id}/actions/resize": func(c *call) (int, object) {
		var wanted struct{ Size int }
		c.decode(&wanted)
		v := subject[*volume](c, "volumes")
		require(wanted.Size > v.Size && wanted.Size <= 10240, invalid, "a volume can only grow")
		return c.act("resize_volume", v, func() { v.Size = wanted.Size })
	},
}
