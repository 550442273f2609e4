//! A pod's volumes.

use muster_engine::model::{Attachment, DeviceUse, Disk, Mount, Mounts, Name};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// In-tree plugins, and the CSI drivers that have taken their place and whose limits count.
const EBS: [&str; 2] = ["kubernetes.io/aws-ebs", "ebs.csi.aws.com"];
const GCE: [&str; 2] = ["kubernetes.io/gce-pd", "pd.csi.storage.gke.io"];
const AZURE: [&str; 2] = ["kubernetes.io/azure-disk", "disk.csi.azure.com"];
const CINDER: [&str; 2] = ["kubernetes.io/cinder", "cinder.csi.openstack.org"];
const VSPHERE: [&str; 2] = ["kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"];
const PORTWORX: [&str; 2] = ["kubernetes.io/portworx-volume", "pxd.portworx.com"];

/// One of a pod's volumes, or the source of a PersistentVolume.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSource {
    name: Name,
    persistent_volume_claim: Option<Box<Details>>,
    ephemeral: Option<IgnoredAny>,
    csi: Option<Box<Details>>,
    aws_elastic_block_store: Option<Box<Details>>,
    gce_persistent_disk: Option<Box<Details>>,
    azure_disk: Option<Box<Details>>,
    cinder: Option<Box<Details>>,
    vsphere_volume: Option<Box<Details>>,
    portworx_volume: Option<Box<Details>>,
    iscsi: Option<Box<Details>>,
    rbd: Option<Box<Details>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    /// Each kind of source has its own word for what tells its volume from others.
    #[serde(alias = "claimName", alias = "volumeHandle", alias = "volumeID", alias = "pdName")]
    #[serde(alias = "diskURI", alias = "volumePath", alias = "iqn", alias = "image")]
    id: Name,
    driver: Name,
    read_only: bool,
    pool: Name,
    monitors: Option<Vec<Name>>,
}

/// The driver whose limit a provisioner's volumes count against.
pub fn driver_of(provisioner: &Name) -> Name {
    let moved = [EBS, GCE, AZURE, CINDER, VSPHERE, PORTWORX]
        .into_iter()
        .find(|[plugin, _]| provisioner == plugin);
    moved.map_or_else(|| provisioner.clone(), |[_, driver]| driver.into())
}

impl VolumeSource {
    /// How many claims, disks and attachments it comes to.
    pub fn storage_count(&self) -> usize {
        let is_claim = self.persistent_volume_claim.is_some() || self.ephemeral.is_some();
        self.disks().len().max(usize::from(is_claim || self.attachment().is_some()))
    }

    /// A CSI volume that a pod names itself has no handle, and is not attached.
    pub fn attachment(&self) -> Option<Attachment> {
        let in_tree = [
            (EBS, &self.aws_elastic_block_store),
            (GCE, &self.gce_persistent_disk),
            (AZURE, &self.azure_disk),
            (CINDER, &self.cinder),
            (VSPHERE, &self.vsphere_volume),
            (PORTWORX, &self.portworx_volume),
        ];
        let in_tree =
            in_tree.into_iter().find_map(|([_, driver], disk)| Some((driver, disk.as_ref()?)));
        let (driver, disk) = in_tree.or(self.csi.as_ref().map(|csi| (csi.driver.as_str(), csi)))?;
        (!disk.id.is_empty()).then(|| Attachment { driver: driver.into(), volume: disk.id.clone() })
    }

    /// Those that two pods of one node cannot both write to.
    fn disks(&self) -> Vec<Disk> {
        let disk = |name: String, is_shared| Disk { name: name.into(), is_shared };
        let mut disks = Vec::new();
        disks.extend(
            self.aws_elastic_block_store.iter().map(|ebs| disk(format!("ebs/{}", ebs.id), false)),
        );
        disks.extend(
            self.gce_persistent_disk
                .iter()
                .map(|gce| disk(format!("gce/{}", gce.id), gce.read_only)),
        );
        disks.extend(
            self.iscsi.iter().map(|iscsi| disk(format!("iscsi/{}", iscsi.id), iscsi.read_only)),
        );
        if let Some(rbd) = &self.rbd {
            let monitors = rbd.monitors.iter().flatten();
            disks.extend(monitors.map(|monitor| {
                disk(format!("rbd/{monitor}/{}/{}", rbd.pool, rbd.id), rbd.read_only)
            }));
        }
        disks
    }
}

/// `None` if no volume or device bears on where the pod may go.
pub fn mounts(
    pod: &Name,
    volumes: &[VolumeSource],
    devices: Vec<DeviceUse>,
) -> Option<Box<Mounts>> {
    let mut mounts = Mounts { devices, ..Mounts::default() };
    for volume in volumes {
        let named = volume.persistent_volume_claim.as_ref().map(|claim| claim.id.clone());
        let made = volume.ephemeral.map(|_| format!("{pod}-{}", volume.name).into());
        mounts.claims.extend(
            named.or(made).map(|claim| Mount { claim, is_ephemeral: volume.ephemeral.is_some() }),
        );
        mounts.disks.extend(volume.disks());
        mounts.attachments.extend(volume.attachment());
    }
    (mounts != Mounts::default()).then(|| Box::new(mounts))
}
