import { ActionIcon, Button, Fieldset, Group, SimpleGrid, Stack, TextInput } from "@mantine/core";
import { Plus, X } from "lucide-react";

import { MoneyField, NumberField, SelectField, TextField } from "@/kit";

import { meterName, METERS, optionsOf } from "../common/words";
import {
  checkGpuType,
  checkKnownInTime,
  checkPrice,
  checkPricedOnce,
  checkRises,
  MAX_PRICES,
  MAX_TIERS,
} from "./checks";
import { type DraftForm, draftPrice, draftTier, type PriceRow, type Row, textOf } from "./draft";

const TIERINGS = { flat: "Flat", graduated: "Graduated", volume: "Volume" };
const MEANINGS: Record<string, string> = {
  graduated: "Each unit has its own tier's price.",
  volume: "Every unit has the price of the tier that the month reaches.",
};
const UNITS = { integer: true, max: Number.MAX_SAFE_INTEGER };

interface PriceProps {
  form: DraftForm;
  price: PriceRow;
}

function setTexts(form: DraftForm, texts: Record<string, string>) {
  for (const [name, text] of Object.entries(texts)) form.set(name as `${Row}.${string}`, text);
}

function Tiers({ form, price }: PriceProps) {
  const { row, tiers } = price;
  function setTiers(rows: Row[]) {
    const changed = { row, tiers: rows } as PriceRow;
    form.set(
      "prices",
      form.values.prices.map((it) => (it.row === row ? changed : it)),
    );
  }
  function add() {
    const tier = draftTier({ unit_price: "" });
    setTexts(form, tier.texts);
    setTiers([...tiers, tier.row]);
  }
  return tiers.map((tier, index) => {
    const [number, isLast] = [index + 1, index === tiers.length - 1];
    return (
      <Stack key={tier} gap="sm" align="flex-start">
        <Group wrap="nowrap" align="flex-start" gap="xs" w="100%">
          <SimpleGrid cols={{ base: 1, xs: 2 }} flex={1}>
            {isLast ? (
              <TextInput label={`Tier ${number} up to`} placeholder="No end" disabled />
            ) : (
              <NumberField
                form={form}
                name={`${tier}.up_to`}
                label={`Tier ${number} up to`}
                check={(end) => checkRises(form.values, tiers[index - 1], end)}
                required
                {...UNITS}
              />
            )}
            <MoneyField
              form={form}
              name={`${tier}.unit_price`}
              label={`Tier ${number} price`}
              check={checkPrice}
              required
            />
          </SimpleGrid>
          {tiers.length > 1 && (
            <ActionIcon
              variant="subtle"
              color="gray"
              mt={28}
              aria-label={`Remove tier ${number}`}
              onClick={() => setTiers(tiers.toSpliced(index, 1))}
            >
              <X size={14} />
            </ActionIcon>
          )}
        </Group>
        {isLast && number < MAX_TIERS && (
          <Button variant="default" size="xs" leftSection={<Plus size={14} />} onClick={add}>
            Add tier
          </Button>
        )}
      </Stack>
    );
  });
}

function Price({ form, price, number }: PriceProps & { number: number }) {
  const { row, tiers } = price;
  const draft = form.values;
  const [meter, tiering] = [textOf(draft, row, "meter"), textOf(draft, row, "tiering")];
  const remove = () =>
    form.set(
      "prices",
      draft.prices.filter((it) => it.row !== row),
    );
  return (
    <Fieldset legend={`Price ${number}`} pos="relative" miw={0}>
      <ActionIcon
        variant="subtle"
        color="gray"
        pos="absolute"
        top={-6}
        right={6}
        aria-label={`Remove price ${number}`}
        onClick={remove}
      >
        <X size={14} />
      </ActionIcon>
      <Stack gap="sm">
        <SimpleGrid cols={{ base: 1, xs: 2, lg: 4 }} verticalSpacing="sm">
          <SelectField
            form={form}
            name={`${row}.meter`}
            label="Meter"
            options={optionsOf({ ...METERS, [meter]: meterName(meter) })}
            check={() => checkPricedOnce(draft, row)}
          />
          {meter === "gpu_hours" && (
            <TextField
              form={form}
              name={`${row}.gpu_type`}
              label="GPU type"
              placeholder="Any without its own"
              check={checkGpuType}
            />
          )}
          <SelectField
            form={form}
            name={`${row}.tiering`}
            label="Pricing"
            description={MEANINGS[tiering]}
            options={optionsOf(TIERINGS)}
            check={(kind) => checkKnownInTime(draft, kind)}
          />
          {tiering === "flat" && (
            <MoneyField form={form} name={`${tiers[0]}.unit_price`} label="Unit price" check={checkPrice} required />
          )}
          <NumberField form={form} name={`${row}.free`} label="Free each month" placeholder="0" {...UNITS} />
        </SimpleGrid>
        {tiering !== "flat" && <Tiers form={form} price={price} />}
      </Stack>
    </Fieldset>
  );
}

export function PriceFields({ form }: { form: DraftForm }) {
  const { prices } = form.values;
  function add() {
    const priced = prices.map(({ row }) => textOf(form.values, row, "meter"));
    const meter = Object.keys(METERS).find((it) => !priced.includes(it)) ?? "gpu_hours";
    const { price, texts } = draftPrice({ meter });
    setTexts(form, texts);
    form.set("prices", [...prices, price]);
  }
  return (
    <>
      {prices.map((price, index) => (
        <Price key={price.row} form={form} price={price} number={index + 1} />
      ))}
      <Group>
        <Button variant="default" leftSection={<Plus size={14} />} disabled={prices.length >= MAX_PRICES} onClick={add}>
          Add price
        </Button>
      </Group>
    </>
  );
}
